#include "import/families/model.h"

#include "import/families/decoder_tables.h"
#include "ops/elementwise.h"
#include "ops/normalization.h"

namespace tw::families {

Decoder::Decoder(const gguf::File& file, const Settings& given,
                 const std::vector<gguf::File>& adapter_files)
    : config(file),
      weights(graph, file),
      adapters(graph, file, adapter_files),
      settings(given),
      pages(make_size_var(kPageCount)) {
  const DecoderTables all = settings.is_for_one_text ? tables_of_one_text(graph, settings, pages)
                                                     : tables_as_inputs(graph);
  tokens = all[Tokens];
  table = {all[Positions], all[Starts], all[Pages]};
  tasks = {all[Singles], all[Tiles], all[FirstParts], all[PartStrides]};
  runs = {all[Runs], all[Saves], settings.is_for_one_text ? Expr(2) : make_size_var(kSlotCount)};
  scored_ = all[Scored];
  adapters.choices = all[AdapterChoices];
  feature_rows_ = all[FeatureRows];
  coordinates_ = all[Coordinates];
  features_ = all[Features];
}

Expr Decoder::feature(const Exprs& at, int64_t level) const {
  return features_[{maximum(feature_rows_[{at[0]}], 0) * settings.feature_size() +
                    level * settings.width + at[1]}];
}

Buffer Decoder::embed() {
  embedding_ = weights.projections({{"token_embd", settings.vocabulary}}, settings.width);
  graph.set_origin("token_embd", "token_embd");
  Buffer x = scale(embedding_->look_up(graph, tokens), config.factor("embedding_scale", 1));
  if (settings.feature_levels == 0) return x;
  return graph.compute(x->shape, [&](const Exprs& at) {
    return select(shows_picture(at[0]), feature(at, 0), x[at]);
  });
}

Buffer Decoder::add_features(const Buffer& x, int64_t level) {
  if (level >= settings.feature_levels) return x;
  return graph.compute(x->shape, [&](const Exprs& at) {
    return x[at] + select(shows_picture(at[0]), feature(at, level), 0.0);
  });
}

RotaryOptions Decoder::rotary_options(Pairing pairing) {
  const std::string_view scaling = config.text("rope.scaling.type", "linear");
  if (!contains<std::string_view>({"none", "linear", "yarn", "longrope"}, scaling))
    fail("the RoPE scaling '{}' is not supported (these are: linear, yarn, longrope)", scaling);
  const double stretch =
      config.factor("rope.scaling.factor", config.factor("rope.scale_linear", 1));
  if (pairing == Pairing::Neighbours) adapters.reordered_head = settings.head_size;
  return {.pairs_neighbours = pairing == Pairing::Neighbours && !config.has_folder_order(),
          .base = config.factor("rope.freq_base", 10000),
          .stretch = scaling == "none" ? 1 : stretch,
          .is_yarn = scaling == "yarn",
          .magnitude = config.factor("rope.scaling.attn_factor", 1),
          .original_context =
              config.count("rope.scaling.original_context_length", config.count("context_length")),
          .yarn_truncates = config.integer("rope.scaling.yarn_truncates", 1) != 0};
}

Turns Decoder::turns(const RotaryOptions& options) {
  const int64_t turned = config.count("rope.dimension_count", settings.head_size);
  if (turned > settings.head_size || turned % 2 != 0)
    fail("RoPE turns pairs, and cannot turn {} features of {}", turned, settings.head_size);
  std::string name = "rope_freqs.weight";
  if (weights.has("rope_factors_long.weight")) {
    name = settings.is_context_long ? "rope_factors_long.weight" : "rope_factors_short.weight";
    weights.ignore("rope_factors_long.weight");
    weights.ignore("rope_factors_short.weight");
  }
  const Buffer divisors = weights.has(name) ? weights.floats(name, {turned / 2}) : Buffer();
  return turns(options, turned, divisors);
}

Turns Decoder::turns(const RotaryOptions& options, int64_t turned, const Buffer& divisors) {
  graph.set_origin("RoPE angles", "turns");
  const Rotary rotary(graph, options, turned, divisors);
  if (settings.feature_levels == 0 || !config.has("rope.dimension_sections"))
    return rotary.turns(graph, table.rows(),
                        [&](const Expr& row, const Expr&) { return table.position(row); });
  // The pairs take the time, the row and the column in turn, until each has had its section.
  const std::vector<int64_t> sections = config.integers("rope.dimension_sections");
  if (sections.size() < 3) fail("RoPE needs a section for each of three coordinates");
  return rotary.turns(graph, table.rows(), [&](const Expr& row, const Expr& pair) {
    Expr position = coordinates_[{row * 3}];
    for (const int64_t axis : {1, 2})
      position = select(eq(pair % 3, axis) & lt(pair, 3 * sections[axis]),
                        coordinates_[{row * 3 + axis}], position);
    return position;
  });
}

Buffer Decoder::cap_logits(const Buffer& logits) {
  const double cap = config.factor("final_logit_softcapping", 0);
  const auto capped = [&](const Exprs& v) { return make_op(Op::Tanh, {v[0] / cap}) * cap; };
  return cap == 0 ? logits : elementwise(graph, {logits}, capped);
}

Buffer Decoder::norm(const std::string& name, const Buffer& x) {
  const Buffer gains = weights.floats(name + ".weight", {x->shape.back().as_int().value()});
  graph.set_origin(name, name);
  return norm(x, gains);
}

Buffer Decoder::norm(const Buffer& x, const Buffer& gains) {
  return rms_norm(graph, x, {x.rank() - 1}, gains,
                  config.factor("attention.layer_norm_rms_epsilon"))
      .value;
}

Buffer Decoder::scale(const Buffer& x, double factor) {
  return factor == 1 ? x : elementwise(graph, {x}, [&](const Exprs& v) { return v[0] * factor; });
}

Buffer Decoder::score(const Buffer& hidden) {
  if (!settings.is_for_one_text) graph.output("hidden", hidden);
  const Projections head =
      weights.has("output.weight")
          ? weights.projections({{"output", settings.vocabulary}}, settings.width)
          : embedding_.value();
  graph.set_origin("output", "output");
  const Buffer chosen = graph.compute({scored_->shape[0], settings.width}, [&](const Exprs& at) {
    return hidden[{scored_[{at[0]}], at[1]}];
  });
  return scale(head.apply(graph, chosen)[0], 1 / config.factor("logit_scale", 1));
}

}  // namespace tw::families

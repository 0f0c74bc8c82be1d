#include "import/gguf/decoder.h"

#include "ops/normalization.h"

namespace tw::gguf {
namespace {

/// Null if the file has none.
Buffer rotary_divisors(Weights& weights, const Settings& settings) {
  const std::string& name = settings.rotary.divisors;
  if (name.starts_with("rope_factors")) {
    weights.ignore("rope_factors_long.weight");
    weights.ignore("rope_factors_short.weight");
  }
  return weights.has(name) ? weights.floats(name, {settings.head_size / 2}) : Buffer();
}

Buffer score_rows(GraphBuilder& graph, const Settings& settings, const Projections& head,
                  const Buffer& hidden, const Buffer& scored) {
  const Exprs shape = {scored->shape[0], settings.vocabulary};
  const RowRule chosen = [&](StageGroup& stages, const Expr& index) -> Row {
    const Expr row = stages.name_index(scored[{index}], hidden->shape[0]);
    return [=](const Expr& column) { return hidden[{row, column}]; };
  };
  const MatrixRule logits = head.apply(graph, shape[0], chosen)[0];
  return graph.compute(
      shape, [&](const Exprs& at) { return logits(at[0], at[1]) * settings.logit_scale; });
}

}  // namespace

Graph import_decoder(const File& file, const Settings& settings) {
  GraphBuilder graph;
  Weights weights(graph, file);
  const Expr rows = make_size_var("rows");
  const auto per_row = [&](const char* name) { return graph.input(name, kIndex, {rows}); };
  const auto list = [&](const std::string& name) {
    return graph.input(name, kIndex, {make_size_var(name + "_length")});
  };
  const Buffer tokens = per_row("tokens");
  LayerContext context{
      graph,
      weights,
      settings,
      make_size_var("page_count"),
      {per_row("positions"), per_row("starts"), list("pages")},
      {list("singles"), list("tiles"), per_row("first_parts"), per_row("part_strides")}};
  const Buffer scored = list("scored");

  const auto table = [&](const char* name) {
    return weights.projections({{name, settings.vocabulary}}, settings.width);
  };
  const Projections embedding = table("token_embd");
  const Projections head = weights.has("output.weight") ? table("output") : embedding;
  const Buffer final_norm = weights.floats(settings.final_norm + ".weight", {settings.width});
  const Buffer divisors = rotary_divisors(weights, settings);
  graph.set_origin("RoPE angles", "turns");
  context.turns = Rotary(graph, settings.rotary, settings.head_size, divisors)
                      .turns(graph, context.table.positions);

  graph.set_origin("token_embd", "token_embd");
  Buffer x = embedding.look_up(graph, tokens, settings.embedding_scale);
  for (size_t layer = 0; layer < settings.cache_heads.size(); ++layer) {
    x = (settings.cache_heads[layer] > 0 ? attention : short_convolution)(context, layer, x);
    x = feed_forward(context, layer, x);
  }
  weights.require_all_used();
  graph.set_origin("output_norm", "output_norm");
  const Buffer hidden =
      store_rows(graph, rows, settings.width, rms_norm_rows(x, final_norm, settings.epsilon));
  graph.output("hidden", hidden);
  graph.set_origin("output", "output");
  graph.output("logits", score_rows(graph, settings, head, hidden, scored));
  return std::move(graph).finish();
}

}  // namespace tw::gguf

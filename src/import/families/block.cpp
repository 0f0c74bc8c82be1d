#include "import/families/block.h"

#include <cmath>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/selection.h"

namespace tw::families {
namespace {

constexpr int64_t kMaxConvolutionTaps = 16;
constexpr int64_t kMaxExperts = 4096;

int64_t features_of(const Buffer& x) { return x->shape[1].as_int().value(); }

int64_t all_outputs(const LayerSizes& layers) {
  int64_t sum = 0;
  for (const auto& [name, outputs] : layers) sum += outputs;
  return sum;
}

}  // namespace

DecoderBlock::DecoderBlock(Decoder& model, int64_t layer)
    : index(layer),
      model_(model),
      graph_(model.graph),
      settings_(model.settings),
      prefix_(fmt::format("blk.{}.", layer)) {}

std::vector<DecoderBlock> blocks_of(Decoder& model) {
  std::vector<DecoderBlock> blocks;
  for (int64_t layer = 0; layer < model.settings.layers; ++layer) blocks.emplace_back(model, layer);
  return blocks;
}

void DecoderBlock::label(const std::string& name) {
  graph_.set_origin(prefix_ + name, prefix_ + name);
}

LayerSizes DecoderBlock::prefixed(LayerSizes layers) const {
  for (auto& [name, outputs] : layers) name.insert(0, prefix_);
  return layers;
}

Buffer DecoderBlock::linear(const std::string& name, const Buffer& x, int64_t outputs) {
  return linears({{name, outputs}}, x)[0];
}

std::vector<Buffer> DecoderBlock::cut_apart(const Buffer& all, const LayerSizes& layers) {
  int64_t end = 0;
  return map(layers, [&](const auto& layer) {
    end += layer.second;
    return cut(graph_, all, {{1, end - layer.second, layer.second}});
  });
}

std::vector<Buffer> DecoderBlock::linears(const LayerSizes& layers, const Buffer& x,
                                          const std::string& fused) {
  const bool is_fused =
      !fused.empty() && !has(layers[0].first + ".weight") && has(fused + ".weight");
  const LayerSizes stored = is_fused ? LayerSizes{{fused, all_outputs(layers)}} : layers;
  const Projections projections = model_.weights.projections(prefixed(stored), features_of(x));
  label(join(map(stored, [](const auto& layer) { return layer.first; }), "_"));
  Adapters& adapters = model_.adapters;
  std::vector<Buffer> results = adapters.adapt(prefixed(stored), x, projections.apply(graph_, x));
  if (!is_fused) return results;
  results = cut_apart(results[0], layers);
  // An adapter may have the layers apart, unless one of them has the name of all.
  return layers.back().first == fused ? results : adapters.adapt(prefixed(layers), x, results);
}

Buffer DecoderBlock::add(const Buffer& x, const Buffer& branch) {
  label("residual");
  return elementwise(graph_, Op::Add,
                     {x, model_.scale(branch, model_.config.factor("residual_scale", 1))});
}

AttentionInputs DecoderBlock::attention_inputs(const Buffer& x) {
  const int64_t size = settings_.head_size;
  const int64_t shared = settings_.cache_heads[index] * size;
  const std::vector<Buffer> all = linears(
      {{"attn_q", settings_.heads * size}, {"attn_k", shared}, {"attn_v", shared}}, x, "attn_qkv");
  return {split_heads(all[0], size), split_heads(all[1], size), split_heads(all[2], size)};
}

Buffer DecoderBlock::split_heads(const Buffer& x, int64_t size) {
  return reshape(graph_, x, {x->shape[0], features_of(x) / size, size});
}

AttentionInputs DecoderBlock::norm_heads(const AttentionInputs& inputs) {
  return {norm("attn_q_norm", inputs.queries), norm("attn_k_norm", inputs.keys), inputs.values};
}

AttentionInputs DecoderBlock::rotate(const AttentionInputs& inputs, const Turns& turns) {
  label("attn_rope");
  return {rotate_heads(graph_, inputs.queries, turns), rotate_heads(graph_, inputs.keys, turns),
          inputs.values};
}

Buffer DecoderBlock::attend(const AttentionInputs& inputs, const PagedAttentionOptions& options,
                            std::optional<double> scale) {
  const int64_t size = settings_.head_size;
  const double usual =
      model_.config.factor("attention.scale", 1 / std::sqrt(static_cast<double>(size)));
  const Buffer queries = model_.scale(inputs.queries, scale.value_or(usual));
  return linear("attn_output", recall(queries, remember(inputs.keys, inputs.values), options),
                settings_.width);
}

KeyValueCache DecoderBlock::remember(const Buffer& keys, const Buffer& values) {
  KeyValueCache cache(graph_, prefix_ + "attn", settings_.cache_heads[index],
                      keys->shape[2].as_int().value(), model_.pages, model_.table,
                      settings_.cache_type);
  label("attn_cache");
  cache.append(graph_, keys, values);
  return cache;
}

Buffer DecoderBlock::recall(const Buffer& queries, const KeyValueCache& cache,
                            const PagedAttentionOptions& options) {
  label("attn");
  return cache.attend(graph_, queries, model_.tasks, settings_.attention_tile, options);
}

Buffer DecoderBlock::convolve(const std::string& name, const Buffer& x, int64_t taps) {
  if (taps > kMaxConvolutionTaps)
    fail("a short convolution has {} taps, and the limit is {}", taps, kMaxConvolutionTaps);
  const Buffer filter = floats(name + ".weight", {features_of(x), taps});
  label(name);
  return carried_convolution(graph_, prefix_ + name, x, filter, model_.table.positions,
                             model_.runs);
}

Buffer DecoderBlock::delta_rule(const GatedDeltas& inputs) {
  label("ssm");
  return gated_delta_rule(graph_, prefix_ + "ssm", inputs, model_.runs);
}

Buffer DecoderBlock::gate(const std::vector<Buffer>& gates_and_values, GateActivation activation) {
  label("ffn_activation");
  return elementwise(graph_, gates_and_values,
                     [&](const Exprs& v) { return activation(v[0], v[1]); });
}

Buffer DecoderBlock::gated_layers(const Buffer& x, const std::string& suffix, int64_t hidden,
                                  GateActivation activation) {
  const std::string up = "ffn_up" + suffix;
  const std::vector<Buffer> both = linears({{"ffn_gate" + suffix, hidden}, {up, hidden}}, x, up);
  return linear("ffn_down" + suffix, gate(both, activation), settings_.width);
}

std::pair<Buffer, Buffer> DecoderBlock::pick_experts(const Buffer& x, int64_t experts) {
  constexpr int64_t kSoftmax = 1;
  constexpr int64_t kSigmoid = 2;
  const int64_t picked = model_.config.count("expert_used_count");
  if (picked > experts || experts > kMaxExperts)
    fail("a token cannot go to {} of {} experts (the limit is {})", picked, experts, kMaxExperts);
  const int64_t gating = model_.config.count("expert_gating_func", kSoftmax);
  if (gating > kSigmoid) fail("the experts' gating function {} is not supported", gating);
  const Buffer logits = linear("ffn_gate_inp", x, experts);
  const Buffer scores =
      gating == kSoftmax
          ? softmax(graph_, logits, {1})
          : elementwise(graph_, {logits}, [](const Exprs& v) { return sigmoid(v[0]); });
  // This bias spreads the load. It sways the choice, but not the shares.
  const Buffer ranked =
      has("exp_probs_b.bias")
          ? elementwise(graph_, Op::Add, {scores, floats("exp_probs_b.bias", {experts})})
          : scores;
  const auto [best, picks] = top_k(graph_, ranked, 1, picked, true);
  const Buffer own = graph_.compute(
      picks->shape, [&, chosen = picks](const Exprs& at) { return scores[{at[0], chosen[at]}]; });
  Buffer shares = elementwise(graph_, {own, reduce(graph_, own, Reducer::Sum, {1}, true)},
                              [](const Exprs& v) { return v[0] / maximum(v[1], 0x1p-14); });
  if (has("ffn_down_exps.scale")) {
    const Buffer scales = floats("ffn_down_exps.scale", {experts});
    shares = graph_.compute(picks->shape, [&, chosen = picks](const Exprs& at) {
      return shares[at] * scales[{chosen[at]}];
    });
  }
  return {model_.scale(shares, model_.config.factor("expert_weights_scale", 1)), picks};
}

Buffer DecoderBlock::shared_expert(const Buffer& x, int64_t hidden, GateActivation activation) {
  Buffer y = gated_layers(x, "_shexp", hidden, activation);
  if (!has("ffn_gate_inp_shexp.weight")) return y;
  return elementwise(graph_, {y, linear("ffn_gate_inp_shexp", x, 1)},
                     [](const Exprs& v) { return v[0] * sigmoid(v[1]); });
}

Buffer DecoderBlock::mixture(const Buffer& x, const Buffer& routed, GateActivation activation) {
  Config& config = model_.config;
  const int64_t experts = config.count("expert_count");
  const int64_t hidden = config.count("expert_feed_forward_length", settings_.hidden_widths[index]);
  const auto [shares, picks] = pick_experts(routed, experts);
  const Routes routes = route(graph_, picks, experts);
  const LayerSizes halves = {{"ffn_gate_exps", hidden}, {"ffn_up_exps", hidden}};
  const bool is_fused = has("ffn_gate_up_exps.weight");
  const Projections up = model_.weights.projections(
      prefixed(is_fused ? LayerSizes{{"ffn_gate_up_exps", 2 * hidden}} : halves), settings_.width,
      experts);
  const Projections down =
      model_.weights.projections(prefixed({{"ffn_down_exps", settings_.width}}), hidden, experts);
  label("ffn_gate_up_exps");
  const std::vector<Buffer> wide = up.apply(graph_, x, routes, true);
  const Buffer gated = gate(is_fused ? cut_apart(wide[0], halves) : wide, activation);
  label("ffn_down_exps");
  Buffer mixed =
      combine_visits(graph_, down.apply(graph_, gated, routes, false)[0], shares, routes);
  const int64_t shared = config.integer("expert_shared_feed_forward_length", 0);
  if (shared == 0) return mixed;
  return elementwise(graph_, Op::Add, {mixed, shared_expert(x, shared, activation)});
}

Buffer DecoderBlock::feed_forward(const Buffer& x, GateActivation activation) {
  return has("ffn_gate_inp.weight")
             ? mixture(x, x, activation)
             : gated_layers(x, "", settings_.hidden_widths[index], activation);
}

}  // namespace tw::families

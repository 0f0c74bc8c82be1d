// Qwen 3.5, with or without experts. Most layers have a gated delta rule in place of attention.

#include <cmath>

#include "import/families/families.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::families {
namespace {

/// Each head of the queries comes with a gate for its result.
Buffer gated_attention(Decoder& model, DecoderBlock& block, const Buffer& x, const Turns& turns) {
  GraphBuilder& graph = model.graph;
  const int64_t size = model.settings.head_size;
  const int64_t shared = model.settings.cache_heads[block.index] * size;
  const std::vector<Buffer> all = block.linears(
      {{"attn_q", 2 * model.settings.heads * size}, {"attn_k", shared}, {"attn_v", shared}}, x,
      "attn_qkv");
  const Buffer both = block.split_heads(all[0], 2 * size);
  const AttentionInputs inputs = block.rotate(
      block.norm_heads({cut(graph, both, {{2, 0, size}}), block.split_heads(all[1], size),
                        block.split_heads(all[2], size)}),
      turns);
  const Buffer queries = model.scale(inputs.queries, 1 / std::sqrt(static_cast<double>(size)));
  const Buffer mixed = block.recall(queries, block.remember(inputs.keys, inputs.values));
  const Buffer gates = reshape(graph, cut(graph, both, {{2, size, size}}), mixed->shape);
  const auto gated = [](const Exprs& v) { return v[0] * sigmoid(v[1]); };
  return block.linear("attn_output", elementwise(graph, {mixed, gates}, gated),
                      model.settings.width);
}

/// Scales each head of `x` to this `length`, and repeats them until there are `heads`.
Buffer spread_heads(Decoder& model, const Buffer& x, int64_t heads, double length) {
  constexpr double kEpsilon = 1e-6;
  const Buffer squares = sum_of_squares(model.graph, x, {2}, false);
  const Buffer factors = elementwise(model.graph, {squares}, [&](const Exprs& v) {
    return length / make_op(Op::Sqrt, {v[0] + kEpsilon});
  });
  const Expr& given = x->shape[1];
  return model.graph.compute({x->shape[0], heads, x->shape[2]}, [&](const Exprs& at) {
    const Expr head = model.config.has_folder_order() ? at[1] / (heads / given) : at[1] % given;
    return x[{at[0], head, at[2]}] * factors[{at[0], head}];
  });
}

Buffer gated_delta_net(Decoder& model, DecoderBlock& block, const Buffer& x) {
  GraphBuilder& graph = model.graph;
  Config& config = model.config;
  const int64_t heads = config.count("ssm.time_step_rank");
  const int64_t key_heads = config.count("ssm.group_count");
  const int64_t key_size = config.count("ssm.state_size");
  const int64_t values = config.count("ssm.inner_size");
  if (heads % key_heads != 0 || values % heads != 0)
    fail("{} heads cannot share {} keys and {} features", heads, key_heads, values);
  const int64_t keys = key_heads * key_size;
  const std::vector<Buffer> wide =
      block.linears({{"attn_qkv", 2 * keys + values}, {"attn_gate", values}}, x, "attn_qkv_gate");
  const std::vector<Buffer> narrow =
      block.linears({{"ssm_beta", heads}, {"ssm_alpha", heads}}, x, "ssm_beta_alpha");
  const Buffer convolved = block.convolve("ssm_conv1d", wide[0], config.count("ssm.conv_kernel"));
  const std::vector<Buffer> qkv =
      block.cut_apart(elementwise(graph, {convolved}, [](const Exprs& v) { return silu(v[0]); }),
                      {{"queries", keys}, {"keys", keys}, {"values", values}});
  const Buffer recalled = block.delta_rule(
      {.queries = spread_heads(model, block.split_heads(qkv[0], key_size), heads,
                               1 / std::sqrt(static_cast<double>(key_size))),
       .keys = spread_heads(model, block.split_heads(qkv[1], key_size), heads, 1),
       .values = block.split_heads(qkv[2], values / heads),
       .retention = elementwise(
           graph, {narrow[1], block.floats("ssm_dt.bias", {heads}), block.floats("ssm_a", {heads})},
           [](const Exprs& v) { return make_op(Op::Exp, {softplus(v[0] + v[1]) * v[2]}); }),
       .rate = elementwise(graph, {narrow[0]}, [](const Exprs& v) { return sigmoid(v[0]); })});
  const Buffer normed = reshape(graph, block.norm("ssm_norm", recalled), wide[1]->shape);
  const auto gated = [](const Exprs& v) { return swiglu(v[0], v[1]); };
  return block.linear("ssm_out", elementwise(graph, {wide[1], normed}, gated),
                      model.settings.width);
}

}  // namespace

Buffer qwen35(Decoder& model) {
  const Turns turns = model.turns(model.rotary_options(Pairing::Halves));
  // The last blocks only guess further tokens.
  const int64_t layers = model.settings.layers - model.config.integer("nextn_predict_layers", 0);
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    if (block.index >= layers) {
      block.ignore("");
      continue;
    }
    const Buffer y = block.norm("attn_norm", x);
    x = block.add(x, block.has("ssm_a") ? gated_delta_net(model, block, y)
                                        : gated_attention(model, block, y, turns));
    x = block.add(x, block.feed_forward(block.norm("post_attention_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

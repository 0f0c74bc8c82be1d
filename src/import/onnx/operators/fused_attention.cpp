// ONNX Runtime's attention operators.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/quantization.h"
#include "ops/attention/attention.h"
#include "ops/attention/grouped_attention.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/rotary.h"
#include "ops/slicing.h"

namespace tw::onnx {
namespace {

/// Each is (batch, heads, positions, features).
struct Heads {
  Buffer queries;
  Buffer keys;
  Buffer values;
};

std::optional<double> stated_scale(NodeView& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Cuts the projections apart. They have these widths, and these numbers of heads.
Heads split_projections(GraphBuilder& graph, const Buffer& all, const Exprs& widths,
                        const Dims& heads) {
  const std::vector<Buffer> parts = split_along(graph, all, 2, widths);
  return {split_heads(graph, parts[0], heads[0]), split_heads(graph, parts[1], heads[1]),
          split_heads(graph, parts[2], heads[2])};
}

/// The mask and the bias may be null. The first query is at `past`.
Buffer attend(NodeView& node, const Heads& heads, const Buffer& mask, const Buffer& bias,
              const Expr& past) {
  GraphBuilder& graph = node.graph;
  // A mask's penalty would overflow float16.
  const auto wide = [&](const Buffer& x) { return convert(graph, x, accumulator_type(x->type)); };
  const Buffer queries = wide(heads.queries);
  Buffer scores = attention_scores(graph, queries, wide(heads.keys), stated_scale(node));
  if (bias) scores = elementwise(graph, Op::Add, {scores, wide(bias)});
  const PaddingMask padding{mask, node.real("mask_filter_value", -10000)};
  const KeyWindow window = node.integer("unidirectional", 0) != 0 ? kCausal : KeyWindow();
  scores = mask_scores(graph, scores, padding, window, past);
  const Buffer weights = softmax(graph, scores, {3});
  const Buffer result = weigh_values(graph, weights, wide(heads.values));
  return merge_heads(graph, convert(graph, result, heads.queries->type));
}

/// `product` is the input times the weights. The others may be null.
Outputs project_and_attend(NodeView& node, const Buffer& product, const Buffer& mask,
                           const Buffer& cache, const Buffer& bias) {
  GraphBuilder& graph = node.graph;
  require_unset(node, {"do_rotary", "past_present_share_buffer"});
  const Buffer& matrix = node.input(1);
  require_rank(node.input(0), 3, 3, "the input");
  require_rank(matrix, 2, 2, "the weights");
  const Dims stated = node.integers("qkv_hidden_sizes", Dims());
  const Exprs widths = stated.empty() ? Exprs(3, graph.simplify(matrix->shape[1] / 3))
                                      : Exprs(stated.begin(), stated.end());
  if (widths.size() != 3 || std::ranges::any_of(stated, [](int64_t width) { return width < 1; }))
    fail("'qkv_hidden_sizes' must be three positive numbers, not {}", format_dims(stated));
  graph.unify(widths[0] + widths[1] + widths[2], matrix->shape[1],
              "the widths of the projections and of the weights");
  Heads heads = split_projections(graph, plus_input(node, product, 2), widths,
                                  Dims(3, node.integer("num_heads")));
  if (cache) {
    require_rank(cache, 5, 5, "the past state");
    graph.unify(cache->shape[0], 2, "the parts of the past state");
    heads.keys = concatenate(graph, {keys_or_values(graph, cache, 0), heads.keys}, 2);
    heads.values = concatenate(graph, {keys_or_values(graph, cache, 1), heads.values}, 2);
  }
  std::vector outputs = {attend(node, heads, mask, bias, cache ? cache->shape[3] : 0)};
  if (node.output_count() > 1 && widths[1] == widths[2])
    outputs.push_back(join_keys_and_values(graph, heads.keys, heads.values));
  return outputs;
}

Outputs self_attention(NodeView& node) {
  return project_and_attend(node, matmul(node.graph, node.input(0), node.input(1)),
                            node.optional_input(3), node.optional_input(4), node.optional_input(5));
}

Outputs quantized_attention(NodeView& node) {
  const Buffer product =
      quantized_matmul(node.graph, quantized_input(node, 0, 3, 6), quantized_input(node, 1, 4, 7));
  return project_and_attend(node, convert(node.graph, product, node.input(3)->type),
                            node.optional_input(5), node.optional_input(8), {});
}

/// The queries, keys (`part` 1) or values (2) of MultiHeadAttention, in whichever form they come.
Buffer heads_of_part(NodeView& node, size_t part) {
  GraphBuilder& graph = node.graph;
  size_t holder = part;
  while (holder > 0 && !node.has_input(holder)) --holder;
  const Buffer& x = node.input(holder);
  if (x.rank() == 5) {
    graph.unify(x->shape[3], 3 - holder, "the number of packed parts and that of the inputs");
    return transpose(graph, slice_at(graph, x, 3, part - holder, x->type), {0, 2, 1, 3});
  }
  if (holder != part) fail("input {} is missing", part);
  return x.rank() == 4 && part > 0 ? x : split_heads(graph, x, node.integer("num_heads"));
}

Outputs multi_head_attention(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("num_heads");
  std::array parts = {heads_of_part(node, 0), heads_of_part(node, 1), heads_of_part(node, 2)};
  if (const Buffer bias = node.optional_input(3)) {
    require_rank(bias, 1, 1, "the bias");
    const auto width = [](const Buffer& x) { return x->shape[1] * x->shape[3]; };
    const std::vector<Buffer> biases = split_along(graph, bias, 0, map(parts, width));
    for (size_t part = 0; part < parts.size(); ++part) {
      // Keys and values that come as heads are an earlier call's, and have their bias.
      if (node.has_input(part) && node.input(part).rank() == 4) continue;
      const Exprs shape = {parts[part]->shape[1], 1, parts[part]->shape[3]};
      parts[part] = elementwise(graph, Op::Add, {parts[part], reshape(graph, biases[part], shape)});
    }
  }
  Heads heads{parts[0], parts[1], parts[2]};
  if (node.has_input(6) != node.has_input(7)) fail("past keys and past values must come together");
  Expr past = 0;
  if (node.has_input(6)) {
    heads.keys = concatenate(graph, {node.input(6), heads.keys}, 2);
    heads.values = concatenate(graph, {node.input(7), heads.values}, 2);
    past = node.input(6)->shape[2];
  }
  return std::vector{attend(node, heads, node.optional_input(4), node.optional_input(5), past),
                     heads.keys, heads.values};
}

Heads grouped_heads(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const int64_t heads = node.integer("num_heads");
  const int64_t shared = node.integer("kv_num_heads");
  if (shared < 1 || heads < 1 || heads > INT32_MAX || heads % shared != 0)
    fail("{} heads of queries cannot share {} heads of keys and values", heads, shared);
  const Buffer& x = node.input(0);
  require_rank(x, 3, 3, "the queries");
  require_floats(x);
  if (node.has_input(1)) {
    Heads given{split_heads(graph, x, heads), split_heads(graph, node.input(1), shared),
                split_heads(graph, node.input(2), shared)};
    require_same_type({x, given.keys, given.values});
    const Exprs shape = {x->shape[0], shared, given.keys->shape[2], given.queries->shape[3]};
    for (const Buffer& part : {given.keys, given.values})
      require_shape(graph, part, shape, "each of the keys and the values, as heads");
    return given;
  }
  const Expr size = graph.simplify(x->shape[2] / (heads + 2 * shared));
  return split_projections(graph, x, {size * heads, size * shared, size * shared},
                           {heads, shared, shared});
}

/// `starts` has the position of each sample's first token. `gains` is the input that norms a head.
Buffer normed_and_turned(NodeView& node, Buffer x, const Buffer& starts, size_t gains,
                         const std::string& epsilon) {
  GraphBuilder& graph = node.graph;
  const double own_epsilon = node.real(epsilon, node.real("qk_norm_epsilon", 1e-6));
  if (node.has_input(gains)) x = rms_norm(graph, x, {3}, node.input(gains), own_epsilon).value;
  const bool pairs_neighbours = node.integer("rotary_interleaved", 0) != 0;
  if (node.integer("do_rotary", 0) == 0 || x->shape[2].as_int() == 0) return x;
  Buffer positions = node.optional_input(9);
  if (!positions) {
    positions = graph.compute({x->shape[0], x->shape[2]},
                              [&](const Exprs& at) { return starts[{at[0]}] + at[1]; });
  }
  return rotate_heads_at(graph, x, node.input(7), node.input(8), positions, pairs_neighbours);
}

GroupedAttention grouped_options(NodeView& node, const Buffer& queries) {
  GraphBuilder& graph = node.graph;
  require_unset(node, {"kv_cache_bit_width", "qk_output"});
  for (const char* name : {"k_quant_type", "v_quant_type"}) choice_of(node, name, {"NONE"});
  if (node.has_input(12) || node.has_input(13)) fail("a quantised cache is not supported");
  GroupedAttention how{.scale = stated_scale(node),
                       .cap = node.real("softcap", 0),
                       .bias = node.optional_input(10),
                       .sinks = node.optional_input(11)};
  if (node.integer("causal", 1) != 0) how.window = kCausal;
  if (const int64_t size = node.integer("local_window_size", -1); size >= 0)
    how.window.behind = std::min(size, kLargestExtent) - 1;
  if (node.integer("smooth_softmax", 0) == 1 && !how.sinks)
    how.sinks = graph.compute({queries->shape[1]}, [](const Exprs&) { return 0.0; });
  if (how.sinks) require_shape(graph, how.sinks, {queries->shape[1]}, "'head_sink'");
  if (how.bias) {
    require_rank(how.bias, 4, 4, "the bias");
    require_broadcast_to(graph, how.bias, with_items(queries->shape, {3}, {how.bias->shape[3]}),
                         "the bias");
  }
  return how;
}

/// It is empty if the input is absent.
Buffer past_cache(NodeView& node, size_t position, const Buffer& fresh) {
  Buffer past =
      node.has_input(position) ? node.input(position) : cut(node.graph, fresh, {{2, 0, 0}});
  require_rank(past, 4, 4, "each of the past keys and values");
  require_same_type({fresh, past});
  require_shape(node.graph, past, with_items(fresh->shape, {2}, {past->shape[2]}),
                "the past cache");
  return past;
}

Outputs group_query_attention(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Heads fresh = grouped_heads(node);
  GroupedAttention how = grouped_options(node, fresh.queries);
  const Expr& batch = fresh.queries->shape[0];
  const auto per_sample = [&](size_t position) {
    graph.unify(node.input(position).size(), batch, "the number of lengths and the batch size");
    return convert(graph, reshape(graph, node.input(position), {batch}), kIndex);
  };
  how.lengths = elementwise(graph, {per_sample(5)}, [](const Exprs& v) { return v[0] + 1; });
  const Buffer unpadded = node.has_input(16) ? per_sample(16) : Buffer();
  // A first prompt may be padded, and is then longer than its sample.
  const auto starts_of = [&](const Buffer& x) {
    return with_greatest(graph, graph.compute({batch}, [&](const Exprs& at) {
      return maximum(how.lengths[at] - (unpadded ? unpadded[at] : x->shape[2]), 0);
    }));
  };
  how.starts = starts_of(fresh.queries);
  const Expr& count = fresh.keys->shape[2];
  const bool has_own_keys = graph.prove(eq(count, fresh.queries->shape[2]));
  SamplePositions starts = has_own_keys ? how.starts : starts_of(fresh.keys);
  const Buffer queries =
      normed_and_turned(node, fresh.queries, how.starts.each, 14, "q_norm_epsilon");
  const std::array additions = {
      normed_and_turned(node, fresh.keys, starts.each, 15, "k_norm_epsilon"), fresh.values};
  const std::array pasts = {past_cache(node, 3, additions[0]), past_cache(node, 4, additions[1])};
  const Expr total = whole_size(graph, node.scalar(6));

  std::optional<WindowCache> window;
  if (node.integer("sliding_window_cache", 0) != 0) {
    if (!how.window.behind || !has_own_keys || how.bias)
      fail("'sliding_window_cache' needs 'local_window_size', a key for each query, and no bias");
    window.emplace(
        graph, graph.unify(pasts[0]->shape[2], pasts[1]->shape[2], "the sizes of the caches"), how);
    starts = how.starts;
  }
  how.readable = starts.most + count;
  if (how.bias) {
    graph.require(le(how.readable, how.bias->shape[3]), "there are {} keys, but the bias has {}",
                  {how.readable, how.bias->shape[3]});
  }
  const auto appended = [&](size_t side) {
    const std::string name = window ? "" : node.output_name(1 + side);
    const Expr capacity = window ? how.readable : maximum(pasts[side]->shape[2], total);
    return append_to_cache(graph, pasts[side], additions[side], starts, capacity,
                           name.empty() ? "cache" : name);
  };
  const std::array caches = {appended(0), appended(1)};
  std::vector outputs = {attend_in_groups(graph, queries, caches[0], caches[1], how)};
  for (const Buffer& cache : caches)
    outputs.push_back(window ? window->evict(graph, cache) : cache);
  return outputs;
}

}  // namespace

OperatorTable fused_attention_operators() {
  return {{"com.microsoft::Attention", self_attention},
          {"com.microsoft::GroupQueryAttention", group_query_attention},
          {"com.microsoft::MultiHeadAttention", multi_head_attention},
          {"com.microsoft::QAttention", quantized_attention}};
}

}  // namespace tw::onnx

// Attention and rotary position embeddings.

#include "ops/attention/attention.h"

#include <cmath>

#include "import/onnx/scope.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Expr masked_out(DType type) { return make_const(type, -INFINITY); }

/// Input 3 as something to add to the scores. It hides the keys that it is too short for.
Buffer given_bias(NodeView& node, const Buffer& scores) {
  GraphBuilder& graph = node.graph;
  const Buffer& mask = node.input(3);
  const DType type = scores->type;
  require_rank(mask, 1, 4, "the mask");
  const Buffer bias = elementwise(graph, {mask}, [&](const Exprs& v) {
    return mask->type.is_bool() ? select(v[0], make_const(type, 0), masked_out(type))
                                : cast(type, v[0]);
  });
  const Expr& keys = scores->shape[3];
  graph.require(le(mask->shape.back(), keys), "the mask is for {} keys, but there are only {}",
                {mask->shape.back(), keys});
  const Exprs none(mask.rank(), 0);
  const Expr missing = graph.simplify(keys - mask->shape.back());
  return pad(graph, bias, none, with_items(none, {mask.rank() - 1}, {missing}), masked_out(type));
}

/// What hides keys from queries because of their positions, or null if nothing does.
Buffer position_bias(NodeView& node, const Buffer& scores, const Expr& past) {
  const int64_t behind = node.integer("left_window_size", -1);
  int64_t ahead = node.integer("right_window_size", -1);
  if (std::min(behind, ahead) < -1) fail("a window's size must be at least 0, or -1 for no limit");
  if (node.integer("is_causal", 0) != 0) ahead = 0;
  const Buffer lengths = node.has_input(6) ? node.input(6) : Buffer();
  if (!lengths && behind < 0 && ahead < 0) return {};
  if (lengths) {
    if (node.has_input(4)) fail("'nonpad_kv_seqlen' cannot be used with past keys");
    require_rank(lengths, 1, 1, "'nonpad_kv_seqlen'");
    node.graph.unify(lengths->shape[0], scores->shape[0], "the batch sizes");
  }
  const Exprs shape = with_items(scores->shape, {0, 1}, {lengths ? scores->shape[0] : 1, 1});
  return node.graph.compute(shape, [&](const Exprs& at) {
    const Expr length = lengths ? cast(kIndex, lengths[{at[0]}]) : Expr();
    const Expr query = at[2] + (lengths ? length - shape[2] : past);
    Expr visible = lengths ? lt(at[3], length) : Expr(true);
    if (behind >= 0) visible = visible & le(query - at[3], behind);
    if (ahead >= 0) visible = visible & le(at[3] - query, ahead);
    return select(visible, make_const(scores->type, 0), masked_out(scores->type));
  });
}

std::optional<double> scale_of(NodeView& node) {
  return node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
}

DType softmax_type(NodeView& node, DType fallback) {
  if (!node.has("softmax_precision")) return fallback;
  const DType type = element_type(node.integer("softmax_precision"));
  if (!type.is_float()) fail("'softmax_precision' must be a float type, not {}", type.name());
  return type;
}

Outputs attention(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const bool is_merged = node.input(0).rank() == 3;
  const auto heads_of = [&](size_t position, const char* count) {
    const Buffer& x = node.input(position);
    if (is_merged) return split_heads(graph, x, node.integer(count));
    require_rank(x, 4, 4, "each of the queries, keys and values");
    if (node.has(count)) graph.unify(x->shape[1], node.integer(count), "the numbers of heads");
    return x;
  };
  if (node.has_input(4) != node.has_input(5)) fail("past keys and past values must come together");
  const auto with_past = [&](size_t position) {
    Buffer fresh = heads_of(position, "kv_num_heads");
    if (!node.has_input(4)) return fresh;
    require_rank(node.input(position + 3), 4, 4, "each of the past keys and values");
    return concatenate(graph, {node.input(position + 3), fresh}, 2);
  };
  const Buffer queries = heads_of(0, "q_num_heads");
  const Buffer keys = with_past(1);
  const Buffer values = with_past(2);
  const DType type = queries->type;

  const Buffer raw = attention_scores(graph, queries, keys, scale_of(node));
  const double cap = node.real("softcap", 0);
  const Buffer capped = cap <= 0 ? raw : elementwise(graph, {raw}, [&](const Exprs& v) {
    return make_op(Op::Tanh, {v[0] / cap}) * cap;
  });
  Buffer bias = position_bias(node, raw, node.has_input(4) ? node.input(4)->shape[2] : 0);
  if (node.has_input(3)) {
    const Buffer given = given_bias(node, raw);
    bias = bias ? elementwise(graph, Op::Add, {given, bias}) : given;
  }
  const Buffer biased = bias ? elementwise(graph, Op::Add, {capped, bias}) : capped;
  const DType precision = softmax_type(node, type);
  Buffer weights = convert(graph, softmax(graph, convert(graph, biased, precision), {3}), type);
  if (node.has_input(3) || node.has_input(6) || node.integer("left_window_size", -1) >= 0) {
    // A query that sees no key gives zeros, not NaN.
    const Buffer best = reduce(graph, bias, Reducer::Max, {bias.rank() - 1}, true);
    weights = elementwise(graph, {weights, best}, [&](const Exprs& v) {
      return select(eq(v[1], masked_out(type)), make_const(type, 0), v[0]);
    });
  }

  const std::vector shown = {raw, capped, biased, weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(shown))
    fail("'qk_matmul_output_mode' must be from 0 to 3, not {}", mode);
  const Buffer y = weigh_values(graph, weights, convert(graph, values, type));
  return std::vector{is_merged ? merge_heads(graph, y) : y, keys, values,
                     shown[static_cast<size_t>(mode)]};
}

/// Subgraphs may change the scores before the softmax, and the weights after it.
Values flex_attention(NodeView& node, const Values& /*inputs*/, const Scope& scope) {
  GraphBuilder& graph = node.graph;
  const auto modified = [&](const Buffer& x, const std::string& attribute) {
    if (!node.has(attribute)) return x;
    const Values results = scope.call(node.subgraph(attribute), {Value::of(x)}, node.place);
    if (results.size() != 1) fail("'{}' must have one output", attribute);
    require_same_type({x, results[0].tensor()});
    require_shape(graph, results[0].tensor(), x->shape,
                  fmt::format("the output of '{}'", attribute));
    return results[0].tensor();
  };
  const Buffer scores = attention_scores(graph, node.input(0), node.input(1), scale_of(node));
  const DType type = softmax_type(node, accumulator_type(scores->type));
  const Buffer weights = softmax(graph, modified(convert(graph, scores, type), "score_mod"), {3});
  const Buffer values = convert(graph, node.input(2), type);
  const Buffer y = weigh_values(graph, modified(weights, "prob_mod"), values);
  return {Value::of(convert(graph, y, node.input(2)->type))};
}

Outputs rotary_embedding(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& input = node.input(0);
  require_rank(input, 3, 4, "the input");
  require_same_type({input, node.input(1), node.input(2)});
  node.ignore("num_heads");
  const Buffer x = input.rank() == 3 ? split_heads(graph, input, node.integer("num_heads")) : input;
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const Expr rotated = stated == 0 ? x->shape[3] : stated;
  graph.require(le(0, rotated) & le(rotated, x->shape[3]) & eq(rotated % 2, 0),
                "cannot rotate {} of {} features in pairs", {rotated, x->shape[3]});
  const Expr pairs = graph.simplify(rotated / 2);
  const auto angles = [&](size_t position) {
    Buffer table = node.input(position);
    require_rank(table, node.has_input(3) ? 2 : 3, node.has_input(3) ? 2 : 3, "each cache");
    if (node.has_input(3)) {
      require_rank(node.input(3), 2, 2, "the positions");
      table = gather(graph, table, node.input(3), 0);
    }
    graph.unify(table->shape[2], pairs, "the numbers of angles and of pairs of features");
    return expand(graph, table, {x->shape[0], x->shape[2], pairs});
  };
  const Buffer cosines = angles(1);
  const Buffer sines = angles(2);
  const bool interleaved = node.integer("interleaved", 0) != 0;
  const Buffer y = graph.compute(x->shape, [&](const Exprs& at) {
    const auto turned = [&](const Expr& pair, const Expr& partner, Op op) {
      const Exprs angle = {at[0], at[2], pair};
      return make_op(op,
                     {x[at] * cosines[angle], x[with_items(at, {3}, {partner})] * sines[angle]});
    };
    const Expr& i = at[3];
    const Expr value = interleaved ? select(lt(i % 2, 1), turned(i / 2, i + 1, Op::Sub),
                                            turned(i / 2, i - 1, Op::Add))
                                   : select(lt(i, pairs), turned(i, i + pairs, Op::Sub),
                                            turned(i - pairs, i - pairs, Op::Add));
    return rotated == x->shape[3] ? value : select(lt(i, rotated), value, x[at]);
  });
  return input.rank() == 3 ? merge_heads(graph, y) : y;
}

}  // namespace

OperatorTable attention_operators() {
  return {{"Attention", attention}, {"RotaryEmbedding", rotary_embedding}};
}

StructureTable flex_attention_operators() {
  return {{"ai.onnx.preview::FlexAttention", flex_attention}};
}

}  // namespace tw::onnx

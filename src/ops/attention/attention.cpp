#include "ops/attention/attention.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// `x` with one head for each head of `queries`.
Buffer share_heads(GraphBuilder& graph, const Buffer& x, const Buffer& queries) {
  require_rank(x, 4, 4, "each of the keys and the values");
  graph.unify(x->shape[0], queries->shape[0], "the batch sizes");
  return repeat_heads(graph, x, queries->shape[1]);
}

}  // namespace

Buffer repeat_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads) {
  if (graph.prove(eq(heads, x->shape[1]))) return x;
  graph.require(lt(0, x->shape[1]) & eq(heads % x->shape[1], 0),
                "{} heads of queries cannot share {} heads of keys and values",
                {heads, x->shape[1]});
  const Expr group = graph.simplify(heads / x->shape[1]);
  return graph.compute(with_items(x->shape, {1}, {heads}),
                       [&](const Exprs& at) { return x[with_items(at, {1}, {at[1] / group})]; });
}

Buffer split_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads) {
  require_rank(x, 3, 3, "an input whose heads are not yet apart");
  graph.require(lt(0, heads), "the number of heads must be positive, but is {}", {heads});
  graph.require(eq(x->shape[2] % heads, 0), "{} features do not divide among {} heads",
                {x->shape[2], heads});
  const Expr features = graph.simplify(x->shape[2] / heads);
  return graph.compute({x->shape[0], heads, x->shape[1], features}, [&](const Exprs& at) {
    return x[{at[0], at[2], at[1] * features + at[3]}];
  });
}

Buffer merge_heads(GraphBuilder& graph, const Buffer& x) {
  return reshape(graph, transpose(graph, x, {0, 2, 1, 3}),
                 {x->shape[0], x->shape[2], x->shape[1] * x->shape[3]});
}

Buffer join_keys_and_values(GraphBuilder& graph, const Buffer& keys, const Buffer& values) {
  return graph.compute(concat({2}, keys->shape), [&](const Exprs& at) {
    return select(lt(at[0], 1), keys[slice(at, 1)], values[slice(at, 1)]);
  });
}

Buffer keys_or_values(GraphBuilder& graph, const Buffer& both, size_t part) {
  return graph.compute(slice(both->shape, 1),
                       [&](const Exprs& at) { return both[concat({part}, at)]; });
}

Buffer attention_scores(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        std::optional<double> scale) {
  require_rank(queries, 4, 4, "the queries");
  require_floats(queries);
  const Expr factor =
      scale ? Expr(*scale) : 1.0 / make_op(Op::Sqrt, {cast(kFloat64, queries->shape[3])});
  const auto scaled = [&](const Buffer& x, const Expr& by) {
    return elementwise(graph, {x}, [&](const Exprs& v) { return v[0] * cast(x->type, by); });
  };
  const Buffer columns = transpose(graph, share_heads(graph, keys, queries), {0, 1, 3, 2});
  if (!queries->type.is_narrow_float()) return scaled(matmul(graph, queries, columns), factor);
  // The plain products could overflow float16.
  const Expr root = make_op(Op::Sqrt, {factor});
  const Buffer rows = scaled(queries, root);
  return matmul(graph, rows, scaled(columns, root));
}

Buffer weigh_values(GraphBuilder& graph, const Buffer& weights, const Buffer& values) {
  return matmul(graph, weights, share_heads(graph, values, weights));
}

AttentionSteps dot_product_attention(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                                     const Buffer& values, const AttentionOptions& options) {
  const DType type = queries->type;
  const Buffer scores = attention_scores(graph, queries, keys, options.scale);
  const double cap = options.cap;
  const Buffer capped = cap <= 0 ? scores : elementwise(graph, {scores}, [&](const Exprs& v) {
    return make_op(Op::Tanh, {v[0] / cap}) * cap;
  });
  const Buffer bias = mask_bias(graph, options.mask, scores);
  const Buffer masked = bias ? elementwise(graph, Op::Add, {capped, bias}) : capped;
  const Buffer precise = convert(graph, masked, options.softmax_type.value_or(type));
  Buffer weights = convert(graph, softmax(graph, precise, {3}), type);
  if (options.mask.may_hide_all()) {
    const Buffer best = reduce(graph, bias, Reducer::Max, {bias.rank() - 1}, true);
    weights = elementwise(graph, {weights, best}, [&](const Exprs& v) {
      return select(eq(v[1], hidden_score(type)), make_const(type, 0), v[0]);
    });
  }
  return {scores, capped, masked, weights,
          weigh_values(graph, weights, convert(graph, values, type))};
}

}  // namespace tw

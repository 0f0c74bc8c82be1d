// Matrix products and attention.

#include "import/fx/call.h"
#include "ops/attention/attention.h"
#include "ops/attention/attention_gradients.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

/// PyTorch flattens the leading axes for a product, and restores them after it. Multiplied as they
/// were, the result needs no reshape, so the work that follows can be its epilogue.
Buffer unflattened_product(const AtenCall& call, const char* first, const char* second) {
  GraphBuilder& graph = call.graph;
  Buffer a = call.tensor(first);
  Buffer b = call.tensor(second);
  const size_t kept = a.rank() - 1;
  const auto leading_extents = [&](const Buffer& x) {
    const Exprs& shape = graph.before_reshape(x)->shape;
    const bool was_flattened =
        shape.size() > x.rank() && slice(shape, shape.size() - kept) == slice(x->shape, 1);
    return was_flattened ? slice(shape, 0, shape.size() - kept) : slice(x->shape, 0, 1);
  };
  Exprs leading = leading_extents(a);
  if (kept == 2 && leading.size() == 1) leading = leading_extents(b);
  a = reshape(graph, a, concat(leading, slice(a->shape, 1)));
  if (kept == 2) b = reshape(graph, b, concat(leading, slice(b->shape, 1)));
  const DType wide = accumulator_type(call.type());
  return matmul(graph, convert(graph, a, wide), convert(graph, b, wide));
}

Converter multiplying(const char* first, const char* second) {
  return single([=](const AtenCall& call) {
    GraphBuilder& graph = call.graph;
    Buffer y = unflattened_product(call, first, second);
    const auto scaled = [&](const Buffer& x, const char* factor) {
      const Expr by = cast(x->type, call.number(factor));
      return by == make_const(x->type, 1)
                 ? x
                 : elementwise(graph, {x}, [&](const Exprs& v) { return v[0] * by; });
    };
    if (call.has("alpha")) y = scaled(y, "alpha");
    if (call.has("beta") && cast(kFloat64, call.number("beta")) != Expr(0.0)) {
      Buffer addend = scaled(call.widened(), "beta");
      if (addend.rank() == call.shape().size())
        addend = reshape(graph, expand(graph, addend, call.shape()), y->shape);
      y = elementwise(graph, Op::Add, {y, addend});
    }
    return reshape(graph, convert(graph, y, call.type()), call.shape());
  });
}

AttentionProblem attention_of(const AtenCall& call) {
  if (call.real("dropout_p") != 0) fail("it has no dropout");
  const Buffer queries = call.widened("query");
  const Buffer keys = call.widened("key");
  const Expr usual = 1.0 / make_op(Op::Sqrt, {cast(kFloat64, queries->shape[3])});
  Buffer bias = call.widened("attn_mask");
  if (bias) bias = expand(call.graph, bias, {queries->shape[2], keys->shape[2]});
  return {queries,
          keys,
          call.widened("value"),
          bias,
          call.has("scale") ? cast(kFloat64, call.number("scale")) : usual,
          call.flag("is_causal")};
}

Tensors attention(const AtenCall& call) {
  const AttentionProblem problem = attention_of(call);
  if (call.is_used(1) || problem.scale.op() != Op::Const) {
    const Attended found = attend_for_training(call.graph, problem);
    return {found.result, found.log_totals};
  }
  const KeyMask mask{.window = problem.is_causal ? kCausal : KeyWindow(), .given = problem.bias};
  return {dot_product_attention(call.graph, problem.queries, problem.keys, problem.values,
                                {.scale = problem.scale->scalar().real(), .mask = mask})
              .result};
}

Tensors attention_backward(const AtenCall& call) {
  const AttentionGradients found = attention_gradients(
      call.graph, attention_of(call), {call.widened("out"), call.widened("logsumexp")},
      call.widened("grad_out"));
  return {found.queries, found.keys, found.values};
}

}  // namespace

AtenTable product_operators() {
  return {
      {"_scaled_dot_product_flash_attention_for_cpu.default", attention},
      {"_scaled_dot_product_flash_attention_for_cpu_backward.default", attention_backward},
      {"addmm.default", multiplying("mat1", "mat2")},
      {"bmm.default mm.default", multiplying("self", "mat2")},
  };
}

}  // namespace tw::fx

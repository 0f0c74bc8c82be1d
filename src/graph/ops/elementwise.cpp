#include "graph/ops/elementwise.h"

#include <cmath>

namespace tw {
namespace {

constexpr double kLargestExpandedPower = 8;

Expr repeated_product(const Expr& base, int count) {
  if (count <= 1) return count == 1 ? base : make_const(base.type(), 1);
  const Expr half = repeated_product(base, count / 2);
  return count % 2 == 0 ? half * half : half * half * base;
}

}  // namespace

Buffer elementwise(GraphBuilder& graph, const std::vector<Buffer>& inputs, const Formula& formula) {
  const Exprs shape =
      broadcast_shapes(graph, map(inputs, [](const Buffer& input) { return input->shape; }));
  return graph.compute(shape, [&](const Exprs& at) {
    return formula(map(inputs, [&](const Buffer& input) {
      return graph.fold(input[broadcast_index(input->shape, shape, at)]);
    }));
  });
}

Buffer elementwise(GraphBuilder& graph, Op op, const std::vector<Buffer>& inputs) {
  require_same_type(inputs);
  return elementwise(graph, inputs, [&](const Exprs& x) { return make_op(op, x); });
}

Buffer along_axis(GraphBuilder& graph, Op op, const Buffer& x, const Buffer& per_channel,
                  size_t axis) {
  require_rank(per_channel, 1, 1, "a per-channel input");
  graph.unify(x->shape[axis], per_channel->shape[0], "the numbers of channels");
  return graph.compute(x->shape, [&](const Exprs& at) {
    return make_op(op, {x[at], cast(x->type, per_channel[{at[axis]}])});
  });
}

Expr sigmoid(const Expr& x) { return 1.0 / (1.0 + make_op(Op::Exp, {-x})); }

Expr power(const Expr& base, const Expr& exponent) {
  const double value = exponent.op() == Op::Const ? exponent->scalar().real() : NAN;
  if (value >= 0 && value <= kLargestExpandedPower && value == std::floor(value))
    return repeated_product(base, static_cast<int>(value));
  fail("the exponent must be a constant whole number from 0 to {}", kLargestExpandedPower);
}

}  // namespace tw

#include "ops/elementwise.h"

#include "ops/formulas.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Any base but 0, 1 and -1 overflows int64 before this many factors.
constexpr int64_t kMostFactors = 64;

Buffer integer_power(GraphBuilder& graph, const Buffer& base, const Buffer& exponent) {
  const Exprs shape = broadcast_shapes(graph, {base->shape, exponent->shape});
  const auto count = [&](const Exprs& at) {
    const Expr n = graph.fold(cast(kIndex, exponent[broadcast_index(exponent->shape, shape, at)]));
    return std::pair(select(le(0, n) & lt(n, kMostFactors), n, kMostFactors - 2 + n % 2), lt(n, 0));
  };
  const bool is_single = exponent.size().as_int() == 1;
  const Expr known = is_single ? count(Exprs(shape.size(), 0)).first : Expr(kMostFactors);
  return graph.reduce(shape, Reducer::Product, {known.as_int().value_or(kMostFactors)},
                      [&](const Exprs& at, const Exprs& k) {
                        const Expr x = base[broadcast_index(base->shape, shape, at)];
                        const auto [factors, inverts] = count(at);
                        const Expr factor = select(inverts, make_adapted(Op::TruncDiv, {1, x}), x);
                        return select(lt(k[0], factors), factor, make_const(x.type(), 1));
                      });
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

Buffer raise(GraphBuilder& graph, const Buffer& base, const Buffer& exponent) {
  const DType type = base->type;
  if (type.is_integer() && exponent->type.is_integer()) return integer_power(graph, base, exponent);
  return elementwise(graph, {base, exponent}, [&](const Exprs& v) {
    return cast(type, power(cast(type.is_float() ? accumulator_type(type) : kFloat64, v[0]), v[1]));
  });
}

}  // namespace tw

#include "ops/elementwise.h"

#include "ir/formulas.h"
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

/// The sum in the accumulator's type.
Buffer wide_sum(GraphBuilder& graph, const std::vector<Buffer>& inputs) {
  require_same_type(inputs);
  Buffer sum = convert(graph, inputs[0], accumulator_type(inputs[0]->type));
  for (const Buffer& next : slice(inputs, 1))
    sum = elementwise(graph, Op::Add, {sum, convert(graph, next, sum->type)});
  return sum;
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

Buffer elementwise_widened(GraphBuilder& graph, const std::vector<Buffer>& inputs,
                           const Formula& formula) {
  require_same_type(inputs);
  const DType type = inputs[0]->type;
  return elementwise(graph, inputs, [&](const Exprs& x) {
    const Expr result =
        formula(map(x, [&](const Expr& each) { return cast(accumulator_type(type), each); }));
    return result.type().is_float() ? cast(type, result) : result;
  });
}

Buffer along_axis(GraphBuilder& graph, Op op, const Buffer& x, const Buffer& per_channel,
                  size_t axis) {
  require_rank(per_channel, 1, 1, "a per-channel input");
  graph.unify(x->shape[axis], per_channel->shape[0], "the numbers of channels");
  return graph.compute(x->shape, [&](const Exprs& at) {
    return make_op(op, {x[at], cast(x->type, per_channel[{at[axis]}])});
  });
}

Buffer combine_all(GraphBuilder& graph, Op op, const std::vector<Buffer>& inputs) {
  Buffer result = inputs[0];
  for (const Buffer& next : slice(inputs, 1)) result = elementwise(graph, op, {result, next});
  return result;
}

Buffer sum_of_all(GraphBuilder& graph, const std::vector<Buffer>& inputs) {
  return convert(graph, wide_sum(graph, inputs), inputs[0]->type);
}

Buffer mean_of_all(GraphBuilder& graph, const std::vector<Buffer>& inputs) {
  require_floats(inputs[0]);
  const Buffer sum = wide_sum(graph, inputs);
  const Buffer share =
      elementwise(graph, {sum}, [&](const Exprs& x) { return x[0] / inputs.size(); });
  return convert(graph, share, inputs[0]->type);
}

Buffer where(GraphBuilder& graph, const Buffer& condition, const Buffer& if_true,
             const Buffer& if_false) {
  require_same_type({if_true, if_false});
  return elementwise(graph, {condition, if_true, if_false},
                     [](const Exprs& x) { return select(x[0], x[1], x[2]); });
}

Buffer clip(GraphBuilder& graph, const Buffer& x, const Expr& low, const Expr& high) {
  return elementwise_widened(graph, {x}, [&](const Exprs& v) {
    return clamp(v[0], cast(v[0].type(), low), cast(v[0].type(), high));
  });
}

Buffer reinterpret_elements(GraphBuilder& graph, const Buffer& x, DType type) {
  return elementwise(graph, {x}, [&](const Exprs& v) {
    const Expr bits = x->type.is_bool() ? cast(kUInt8, v[0]) : v[0];
    return cast(type, reinterpret(type.is_bool() ? kUInt8 : type, bits));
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

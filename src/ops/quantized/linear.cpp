#include "ops/quantized/linear.h"

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// `part`, which is the scale or the zero point of `by`, in `type` and in a shape that broadcasts
/// against `x`.
Buffer spread(GraphBuilder& graph, const Buffer& part, const Quantization& by, DType type,
              const Buffer& x) {
  if (!part) return graph.literal(type, {}, {0});
  if (by.block > 0) {
    const size_t dim = resolve_axis(by.axis, x.rank());
    require_shape(graph, part, with_items(x->shape, {dim}, {ceil_div(x->shape[dim], by.block)}),
                  "the parameters of the blocks");
    return graph.compute(x->shape, [&](const Exprs& at) {
      return cast(type, part[with_items(at, {dim}, {at[dim] / by.block})]);
    });
  }
  Buffer given = convert(graph, part, type);
  if (given.size().as_int() == 1) return reshape(graph, given, {});
  if (given.rank() > 1) {
    require_broadcast_to(graph, given, x->shape, "a scale or a zero point");
    return given;
  }
  const size_t dim = resolve_axis(by.axis, x.rank());
  graph.unify(given->shape[0], x->shape[dim], "the numbers of parameters and of channels");
  return reshape(graph, given, with_items(Exprs(x.rank(), 1), {dim}, given->shape));
}

/// The cast saturates.
Expr nearest_code(DType type, const Expr& steps, const Expr& zero) {
  if (!type.is_integer()) fail("cannot quantise to {}", type.name());
  return cast(type, cast(kFloat32, round_to_even(steps)) + zero);
}

}  // namespace

Buffer quantize(GraphBuilder& graph, const Buffer& x, const Quantization& by, DType type,
                DType precision) {
  return elementwise(
      graph,
      {x, spread(graph, by.scale, by, precision, x), spread(graph, by.zero, by, kFloat32, x)},
      [&](const Exprs& v) { return nearest_code(type, cast(precision, v[0]) / v[1], v[2]); });
}

Buffer dequantize(GraphBuilder& graph, const Buffer& codes, const Quantization& by, DType type) {
  return elementwise(
      graph,
      {codes, spread(graph, by.scale, by, kFloat32, codes),
       spread(graph, by.zero, by, kInt32, codes)},
      [&](const Exprs& v) { return cast(type, cast(kFloat32, cast(kInt32, v[0]) - v[2]) * v[1]); });
}

Quantized quantize_dynamically(GraphBuilder& graph, const Buffer& x) {
  const Buffer real = convert(graph, x, kFloat32);
  const Buffer least = reduce(graph, real, Reducer::Min, axis_range(0, x.rank()), false);
  const Buffer most = reduce(graph, real, Reducer::Max, axis_range(0, x.rank()), false);
  const Buffer scale = elementwise(graph, {least, most}, [](const Exprs& v) {
    const Expr range = maximum(v[1], 0.0) - minimum(v[0], 0.0);
    return select(eq(range, 0.0), 1.0, range / 255.0);
  });
  const Buffer zero = elementwise(graph, {least, scale}, [](const Exprs& v) {
    return cast(kUInt8, round_to_even(-minimum(v[0], 0.0) / v[1]));
  });
  const Buffer codes = elementwise(graph, {real, scale, zero}, [](const Exprs& v) {
    return nearest_code(kUInt8, v[0] / v[1], cast(kFloat32, v[2]));
  });
  return {codes, {scale, zero}};
}

Buffer subtract_zero(GraphBuilder& graph, const Buffer& codes, const Quantization& by) {
  return elementwise(graph, {codes, spread(graph, by.zero, by, kInt32, codes)},
                     [](const Exprs& v) { return cast(kInt32, v[0]) - v[1]; });
}

Buffer requantize(GraphBuilder& graph, const Buffer& sums, const Quantization& first,
                  const Quantization& second, const Quantization& result) {
  const auto scale = [&](const Quantization& by) {
    return spread(graph, by.scale, by, kFloat32, sums);
  };
  const Buffer factor = elementwise(graph, {scale(first), scale(second), scale(result)},
                                    [](const Exprs& v) { return v[0] * v[1] / v[2]; });
  const Buffer zero = spread(graph, result.zero, result, kFloat32, sums);
  return elementwise(graph, {sums, factor, zero}, [&](const Exprs& v) {
    return nearest_code(result.zero->type, cast(kFloat32, v[0]) * v[1], v[2]);
  });
}

}  // namespace tw

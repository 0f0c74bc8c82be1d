#include "ops/quantized/linear.h"

#include "graph/codes.h"
#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// `part`, which is the scale or the zero point of `by`, in a shape that broadcasts against `x`.
Buffer spread(GraphBuilder& graph, const Buffer& part, const Quantization& by, const Buffer& x) {
  if (!part) return graph.literal(kUInt8, {}, {0});
  if (by.block > 0 && part.rank() > 0) {
    const size_t dim = resolve_axis(by.axis, x.rank());
    require_shape(graph, part, with_items(x->shape, {dim}, {ceil_div(x->shape[dim], by.block)}),
                  fmt::format("'{}', which has an entry for each block of {} along axis {},",
                              part->name, by.block, dim));
    return graph.compute(x->shape, [&](const Exprs& at) {
      return part[with_items(at, {dim}, {at[dim] / by.block})];
    });
  }
  if (part.size().as_int() == 1) return reshape(graph, part, {});
  if (part.rank() > 1) {
    require_broadcast_to(graph, part, x->shape, "a scale or a zero point");
    return part;
  }
  const size_t dim = resolve_axis(by.axis, x.rank());
  graph.unify(part->shape[0], x->shape[dim], "the numbers of parameters and of channels");
  return reshape(graph, part, with_items(Exprs(x.rank(), 1), {dim}, part->shape));
}

/// Applies `formula` to each element of `x`, its scale and its zero point.
Buffer with_parameters(GraphBuilder& graph, const Buffer& x, const Quantization& by,
                       const Formula& formula) {
  const Buffer scale = spread(graph, by.scale, by, x);
  return elementwise(graph, {x, scale, spread(graph, by.zero, by, x)}, formula);
}

}  // namespace

Buffer quantize(GraphBuilder& graph, const Buffer& x, const Quantization& by,
                const CodeType& codes) {
  const DType type = codes.type;
  if (type.is_bool() || (type.is_float() && type.bits > 8))
    fail("cannot quantise to {}", type.name());
  return with_parameters(graph, x, by, [&](const Exprs& v) {
    const Expr steps = cast(codes.precision, v[0]) / cast(codes.precision, v[1]);
    const Expr zero = cast(kFloat32, v[2]);
    if (type.is_integer()) return nearest_code(type, steps, zero);
    const Expr number = cast(kFloat32, steps) + zero;
    return codes.saturates ? cast_saturating(type, number) : cast(type, number);
  });
}

Buffer dequantize(GraphBuilder& graph, const Buffer& codes, const Quantization& by, DType type) {
  return with_parameters(graph, codes, by, [&](const Exprs& v) {
    const DType exact = codes->type.is_float() || v[2].type().is_float() ? kFloat32 : kInt32;
    const Expr steps = by.zero ? cast(exact, v[0]) - cast(exact, v[2]) : cast(exact, v[0]);
    return cast(type, cast(kFloat32, steps) * cast(kFloat32, v[1]));
  });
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
  if (!codes->type.is_integer())
    fail("'{}' must hold integers, not {}", codes->name, codes->type.name());
  return elementwise(graph, {codes, spread(graph, by.zero, by, codes)},
                     [](const Exprs& v) { return cast(kInt32, v[0]) - cast(kInt32, v[1]); });
}

Buffer integer_matmul(GraphBuilder& graph, Quantized a, Quantized b) {
  a.by.axis = -2;
  b.by.axis = -1;
  const Buffer left = subtract_zero(graph, a.codes, a.by);
  return matmul(graph, left, subtract_zero(graph, b.codes, b.by));
}

Buffer scale_sums(GraphBuilder& graph, const Buffer& sums, const Quantization& first,
                  const Quantization& second) {
  const Buffer scale = spread(graph, first.scale, first, sums);
  return elementwise(graph, {sums, scale, spread(graph, second.scale, second, sums)},
                     [](const Exprs& v) {
                       return cast(kFloat32, v[0]) * (cast(kFloat32, v[1]) * cast(kFloat32, v[2]));
                     });
}

Buffer quantized_matmul(GraphBuilder& graph, const Quantized& a, const Quantized& b) {
  return scale_sums(graph, integer_matmul(graph, a, b), {.scale = a.by.scale, .axis = -2},
                    {.scale = b.by.scale, .axis = -1});
}

Buffer requantize(GraphBuilder& graph, const Buffer& sums, const Quantization& first,
                  const Quantization& second, const Quantization& result) {
  const auto scale = [&](const Quantization& by) {
    return convert(graph, spread(graph, by.scale, by, sums), kFloat32);
  };
  const Buffer factor = elementwise(graph, {scale(first), scale(second), scale(result)},
                                    [](const Exprs& v) { return v[0] * v[1] / v[2]; });
  const DType type = result.zero->type;
  if (!type.is_integer()) fail("cannot quantise to {}", type.name());
  return elementwise(graph, {sums, factor, spread(graph, result.zero, result, sums)},
                     [&](const Exprs& v) {
                       return nearest_code(type, cast(kFloat32, v[0]) * v[1], cast(kFloat32, v[2]));
                     });
}

}  // namespace tw

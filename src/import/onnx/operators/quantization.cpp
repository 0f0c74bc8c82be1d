// Linear quantisation. Integer products are exact in int32, and are rescaled in float32.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/network.h"
#include "ops/formulas.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// A scale or a zero point in `type`, in a shape that broadcasts against `x`. A vector lies along
/// `axis`, and an absent input is zero.
Buffer parameter(NodeView& node, size_t position, DType type, const Buffer& x, int64_t axis) {
  GraphBuilder& graph = node.graph;
  if (!node.has_input(position)) return graph.literal(type, {}, {0});
  Buffer given = convert(graph, node.input(position), type);
  if (given.size().as_int() == 1) return reshape(graph, given, {});
  if (given.rank() > 1) {
    require_broadcast_to(graph, given, x->shape, "a scale or a zero point");
    return given;
  }
  const size_t dim = resolve_axis(axis, x.rank());
  graph.unify(given->shape[0], x->shape[dim], "the numbers of parameters and of channels");
  return reshape(graph, given, with_items(Exprs(x.rank(), 1), {dim}, given->shape));
}

/// The same for QuantizeLinear and DequantizeLinear, whose parameters may serve blocks.
Buffer linear_parameter(NodeView& node, size_t position, DType type) {
  const Buffer& x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block < 0 || block > INT32_MAX) fail("a block size of {} is out of range", block);
  if (block == 0 || !node.has_input(position)) return parameter(node, position, type, x, axis);
  const Buffer& given = node.input(position);
  const size_t dim = resolve_axis(axis, x.rank());
  require_shape(node.graph, given, with_items(x->shape, {dim}, {ceil_div(x->shape[dim], block)}),
                "the parameters of the blocks");
  return node.graph.compute(x->shape, [&](const Exprs& at) {
    return cast(type, given[with_items(at, {dim}, {at[dim] / block})]);
  });
}

DType type_attribute(NodeView& node, const std::string& attribute, DType fallback) {
  const int64_t code = node.integer(attribute, 0);
  return code == 0 ? fallback : element_type(code);
}

/// The cast saturates.
Expr quantized(DType type, const Expr& steps, const Expr& zero) {
  if (!type.is_integer()) fail("cannot quantise to {}", type.name());
  return cast(type, cast(kFloat32, round_to_even(steps)) + zero);
}

Outputs quantize(NodeView& node) {
  node.ignore("saturate");
  const DType type =
      type_attribute(node, "output_dtype", node.has_input(2) ? node.input(2)->type : kUInt8);
  const DType given = node.input(1)->type;
  const DType real = type_attribute(node, "precision", given.is_float() ? given : kFloat64);
  return elementwise(
      node.graph,
      {node.input(0), linear_parameter(node, 1, real), linear_parameter(node, 2, kFloat32)},
      [&](const Exprs& v) { return quantized(type, cast(real, v[0]) / v[1], v[2]); });
}

Outputs dequantize(NodeView& node) {
  const DType type = type_attribute(node, "output_dtype", node.input(1)->type);
  if (!node.input(0)->type.is_integer()) fail("the input must hold integers");
  return elementwise(
      node.graph,
      {node.input(0), linear_parameter(node, 1, kFloat32), linear_parameter(node, 2, kInt32)},
      [&](const Exprs& v) { return cast(type, cast(kFloat32, cast(kInt32, v[0]) - v[2]) * v[1]); });
}

Outputs quantize_dynamically(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer x = convert(graph, node.input(0), kFloat32);
  const Buffer least = reduce(graph, x, Reducer::Min, axis_range(0, x.rank()), false);
  const Buffer most = reduce(graph, x, Reducer::Max, axis_range(0, x.rank()), false);
  const Buffer scale = elementwise(graph, {least, most}, [](const Exprs& v) {
    const Expr range = maximum(v[1], 0.0) - minimum(v[0], 0.0);
    return select(eq(range, 0.0), 1.0, range / 255.0);
  });
  const Buffer zero = elementwise(graph, {least, scale}, [](const Exprs& v) {
    return cast(kUInt8, round_to_even(-minimum(v[0], 0.0) / v[1]));
  });
  const Buffer y = elementwise(graph, {x, scale, zero}, [](const Exprs& v) {
    return quantized(kUInt8, v[0] / v[1], cast(kFloat32, v[2]));
  });
  return std::vector{y, scale, zero};
}

/// An input less its zero point, as int32.
Buffer centred(NodeView& node, size_t position, size_t zero, int64_t axis) {
  const Buffer& x = node.input(position);
  if (!x->type.is_integer()) fail("input {} must hold integers", position);
  return elementwise(node.graph, {x, parameter(node, zero, kInt32, x, axis)},
                     [](const Exprs& v) { return cast(kInt32, v[0]) - v[1]; });
}

/// For the QLinear operators, whose inputs 1, 4 and 6 are scales and 7 the result's zero point.
Buffer requantize(NodeView& node, const Buffer& total, int64_t first_axis, int64_t second_axis) {
  const auto real = [&](size_t position, int64_t axis) {
    return parameter(node, position, kFloat32, total, axis);
  };
  const Buffer factor =
      elementwise(node.graph, {real(1, first_axis), real(4, second_axis), real(6, first_axis)},
                  [](const Exprs& v) { return v[0] * v[1] / v[2]; });
  return elementwise(node.graph, {total, factor, real(7, first_axis)}, [&](const Exprs& v) {
    return quantized(node.input(7)->type, cast(kFloat32, v[0]) * v[1], v[2]);
  });
}

Buffer integer_conv(NodeView& node, const Buffer& x, const Buffer& weights) {
  return convolve(node.graph, x, weights, convolution_window(node, weights),
                  node.integer("group", 1));
}

Outputs linear_conv(NodeView& node) {
  Buffer total = integer_conv(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0));
  if (node.has_input(8)) total = along_axis(node.graph, Op::Add, total, node.input(8), 1);
  return requantize(node, total, 1, 1);
}

}  // namespace

OperatorTable quantization_operators() {
  return {
      {"ConvInteger",
       [](NodeView& node) {
         return integer_conv(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0));
       }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger",
       [](NodeView& node) {
         return matmul(node.graph, centred(node, 0, 2, -2), centred(node, 1, 3, -1));
       }},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul",
       [](NodeView& node) {
         const Buffer total = matmul(node.graph, centred(node, 0, 2, -2), centred(node, 3, 5, -1));
         return requantize(node, total, -2, -1);
       }},
      {"QuantizeLinear", quantize},
  };
}

}  // namespace tw::onnx

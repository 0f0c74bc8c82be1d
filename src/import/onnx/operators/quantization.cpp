// Linear quantisation. Integer products are exact in int32, and are rescaled in float32.

#include "import/onnx/operators/quantization.h"

#include "import/onnx/operators/network.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tw::onnx {
namespace {

/// That of QuantizeLinear and DequantizeLinear.
Quantization quantization_of(NodeView& node) {
  const int64_t block = node.integer("block_size", 0);
  if (block < 0 || block > INT32_MAX) fail("a block size of {} is out of range", block);
  return {node.input(1), node.optional_input(2), node.integer("axis", 1), block};
}

DType type_attribute(NodeView& node, const std::string& attribute, DType fallback) {
  const int64_t code = node.integer(attribute, 0);
  return code == 0 ? fallback : element_type(code);
}

Outputs quantize_linear(NodeView& node) {
  const Quantization by = quantization_of(node);
  const DType type = type_attribute(node, "output_dtype", by.zero ? by.zero->type : kUInt8);
  const DType given = by.scale->type;
  return quantize(node.graph, node.input(0), by,
                  {type, type_attribute(node, "precision", given.is_float() ? given : kFloat64),
                   node.integer("saturate", 1) != 0});
}

Outputs dequantize_linear(NodeView& node) {
  const DType type = type_attribute(node, "output_dtype", node.input(1)->type);
  const DType codes = node.input(0)->type;
  if (!codes.is_integer() && (!codes.is_float() || codes.bits > 8))
    fail("the input must hold integers or 8-bit floats, not {}", codes.name());
  if (node.has_input(2)) require_same_type({node.input(0), node.input(2)});
  return dequantize(node.graph, node.input(0), quantization_of(node), type);
}

Outputs dynamic_quantize_linear(NodeView& node) {
  const auto [codes, by] = quantize_dynamically(node.graph, node.input(0));
  return std::vector{codes, by.scale, by.zero};
}

/// The weights' zero points are for their output channels.
Buffer integer_conv(NodeView& node, const Buffer& x, const Buffer& zero, const Buffer& weights,
                    const Buffer& weights_zero) {
  const Buffer image = subtract_zero(node.graph, x, {.zero = zero, .axis = 1});
  return convolve(node.graph, image, subtract_zero(node.graph, weights, {.zero = weights_zero}),
                  convolution_window(node, weights), node.integer("group", 1));
}

/// For the QLinear operators, whose inputs 1, 4 and 6 are scales and 7 the result's zero point.
Buffer requantized(NodeView& node, const Buffer& total, int64_t first_axis, int64_t second_axis) {
  return requantize(node.graph, total, {.scale = node.input(1), .axis = first_axis},
                    {.scale = node.input(4), .axis = second_axis},
                    {node.input(6), node.input(7), first_axis});
}

Outputs linear_conv(NodeView& node) {
  return with_channels_first(node, node.input(0), [&](const Buffer& x) {
    Buffer total =
        integer_conv(node, x, node.optional_input(2), node.input(3), node.optional_input(5));
    if (node.has_input(8)) total = along_axis(node.graph, Op::Add, total, node.input(8), 1);
    return requantized(node, total, 1, 1);
  });
}

Outputs linear_matmul(NodeView& node) {
  const Buffer total =
      integer_matmul(node.graph, quantized_input(node, 0, 1, 2), quantized_input(node, 3, 4, 5));
  return requantized(node, total, -2, -1);
}

}  // namespace

Buffer with_channels_first(NodeView& node, const Buffer& x,
                           const std::function<Buffer(const Buffer&)>& f) {
  if (node.integer("channels_last", 0) == 0) return f(x);
  require_rank(x, 3, SIZE_MAX, "the input");
  const Buffer y =
      f(transpose(node.graph, x, concat({0, x.rank() - 1}, axis_range(1, x.rank() - 1))));
  return transpose(node.graph, y, concat(concat({0}, axis_range(2, y.rank())), {1}));
}

OperatorTable quantization_operators() {
  return {
      {"ConvInteger",
       [](NodeView& node) {
         return integer_conv(node, node.input(0), node.optional_input(2), node.input(1),
                             node.optional_input(3));
       }},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](NodeView& node) {
         return integer_matmul(node.graph, {node.input(0), {.zero = node.optional_input(2)}},
                               {node.input(1), {.zero = node.optional_input(3)}});
       }},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul", linear_matmul},
      {"QuantizeLinear", quantize_linear},
      // ONNX Runtime's own, which had 16 and 4 bits and channels-last images first.
      {"com.microsoft::DequantizeLinear", dequantize_linear},
      {"com.microsoft::QLinearConv", linear_conv},
      {"com.microsoft::QuantizeLinear", quantize_linear},
  };
}

}  // namespace tw::onnx

// Linear quantisation. Integer products are exact in int32, and are rescaled in float32.

#include "import/onnx/operators/network.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/quantized/linear.h"

namespace tw::onnx {
namespace {

/// That of QuantizeLinear and DequantizeLinear.
Quantization quantization_of(NodeView& node) {
  const int64_t block = node.integer("block_size", 0);
  if (block < 0 || block > INT32_MAX) fail("a block size of {} is out of range", block);
  return {node.input(1), node.has_input(2) ? node.input(2) : Buffer(), node.integer("axis", 1),
          block};
}

DType type_attribute(NodeView& node, const std::string& attribute, DType fallback) {
  const int64_t code = node.integer(attribute, 0);
  return code == 0 ? fallback : element_type(code);
}

Outputs quantize_linear(NodeView& node) {
  node.ignore("saturate");
  const Quantization by = quantization_of(node);
  const DType type = type_attribute(node, "output_dtype", by.zero ? by.zero->type : kUInt8);
  const DType given = by.scale->type;
  return quantize(node.graph, node.input(0), by, type,
                  type_attribute(node, "precision", given.is_float() ? given : kFloat64));
}

Outputs dequantize_linear(NodeView& node) {
  const DType type = type_attribute(node, "output_dtype", node.input(1)->type);
  if (!node.input(0)->type.is_integer()) fail("the input must hold integers");
  return dequantize(node.graph, node.input(0), quantization_of(node), type);
}

Outputs dynamic_quantize_linear(NodeView& node) {
  const auto [codes, by] = quantize_dynamically(node.graph, node.input(0));
  return std::vector{codes, by.scale, by.zero};
}

/// An input less its zero point, as int32.
Buffer centred(NodeView& node, size_t position, size_t zero, int64_t axis) {
  const Buffer& x = node.input(position);
  if (!x->type.is_integer()) fail("input {} must hold integers", position);
  return subtract_zero(node.graph, x,
                       {.zero = node.has_input(zero) ? node.input(zero) : Buffer(), .axis = axis});
}

/// For the QLinear operators, whose inputs 1, 4 and 6 are scales and 7 the result's zero point.
Buffer requantized(NodeView& node, const Buffer& total, int64_t first_axis, int64_t second_axis) {
  return requantize(node.graph, total, {.scale = node.input(1), .axis = first_axis},
                    {.scale = node.input(4), .axis = second_axis},
                    {node.input(6), node.input(7), first_axis});
}

Buffer integer_conv(NodeView& node, const Buffer& x, const Buffer& weights) {
  return convolve(node.graph, x, weights, convolution_window(node, weights),
                  node.integer("group", 1));
}

Outputs linear_conv(NodeView& node) {
  Buffer total = integer_conv(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0));
  if (node.has_input(8)) total = along_axis(node.graph, Op::Add, total, node.input(8), 1);
  return requantized(node, total, 1, 1);
}

}  // namespace

OperatorTable quantization_operators() {
  return {
      {"ConvInteger",
       [](NodeView& node) {
         return integer_conv(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0));
       }},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger",
       [](NodeView& node) {
         return matmul(node.graph, centred(node, 0, 2, -2), centred(node, 1, 3, -1));
       }},
      {"QLinearConv", linear_conv},
      {"QLinearMatMul",
       [](NodeView& node) {
         const Buffer total = matmul(node.graph, centred(node, 0, 2, -2), centred(node, 3, 5, -1));
         return requantized(node, total, -2, -1);
       }},
      {"QuantizeLinear", quantize_linear},
  };
}

}  // namespace tw::onnx

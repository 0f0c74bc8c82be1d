// ONNX Runtime's operators on linearly quantised tensors. Most dequantise their inputs, do what
// their float namesakes do, and quantise the result. The graph passes then find the integers again.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/network.h"
#include "import/onnx/operators/quantization.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// The input at `position`, which its scale and its zero point follow.
Buffer real_input(NodeView& node, size_t position) {
  const auto [codes, by] = quantized_input(node, position, position + 1, position + 2);
  if (!codes->type.is_integer()) fail("input {} must hold integers", position);
  return dequantize(node.graph, codes, by, kFloat32);
}

/// By the scale at `position` and the zero point after it. Without that, the codes are like
/// `model`.
Buffer coded_result(NodeView& node, const Buffer& y, size_t position, size_t model = 0) {
  const Buffer zero = node.optional_input(position + 1);
  return quantize(node.graph, y, {node.input(position), zero},
                  {(zero ? zero : node.input(model))->type});
}

NodeImporter of_one(const std::function<Buffer(NodeView&, const Buffer&)>& f) {
  return [=](NodeView& node) { return coded_result(node, f(node, real_input(node, 0)), 3); };
}

NodeImporter of_image(const std::function<Buffer(NodeView&, const Buffer&)>& f) {
  return of_one([=](NodeView& node, const Buffer& x) {
    require_rank(x, 3, SIZE_MAX, "the input");
    return with_channels_first(node, x, [&](const Buffer& image) { return f(node, image); });
  });
}

NodeImporter of_pair(Op op) {
  return [=](NodeView& node) {
    const Buffer a = real_input(node, 0);
    return coded_result(node, elementwise(node.graph, op, {a, real_input(node, 3)}), 6);
  };
}

Buffer soft_maximum(NodeView& node, const Buffer& x) {
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  // Before opset 13, the axes from there on count as one.
  return softmax(node.graph, x, axis_range(axis, node.integer("opset") < 13 ? x.rank() : axis + 1));
}

Buffer reduced_mean(NodeView& node, const Buffer& x) {
  const Axes axes = resolve_axes(node.integers("axes"), x.rank());
  return mean(node.graph, x, axes, node.integer("keepdims") != 0);
}

Outputs joined(NodeView& node) {
  std::vector<Buffer> parts = {real_input(node, 2)};
  for (size_t position = 5; node.has_input(position); position += 3)
    parts.push_back(real_input(node, position));
  const size_t axis = resolve_axis(node.integer("axis"), parts[0].rank());
  return coded_result(node, concatenate(node.graph, parts, axis), 0, 2);
}

Outputs chosen(NodeView& node) {
  const Buffer first = real_input(node, 1);
  return coded_result(node, where(node.graph, node.input(0), first, real_input(node, 4)), 7, 1);
}

Outputs general_product(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const auto operand = [&](size_t position, const char* attribute) {
    Quantized x = quantized_input(node, position, position + 1, position + 2);
    require_rank(x.codes, 2, 2, "each matrix");
    if (node.integer(attribute, 0) != 0) x.codes = transpose_matrices(graph, x.codes);
    return x;
  };
  const Quantized a = operand(0, "transA");
  const Quantized b = operand(3, "transB");
  Buffer sums = integer_matmul(graph, a, b);
  if (node.has_input(6)) {
    require_broadcast_to(graph, node.input(6), sums->shape, "the addend");
    sums = elementwise(graph, Op::Add, {sums, node.input(6)});
  }
  const double alpha = node.real("alpha", 1);
  const Buffer scale =
      elementwise(graph, {a.by.scale}, [&](const Exprs& v) { return v[0] * alpha; });
  const Buffer y = scale_sums(graph, sums, {scale}, {.scale = b.by.scale, .axis = 1});
  node.allow_inputs(9);
  return node.has_input(7) ? coded_result(node, y, 7) : y;
}

/// In the type of the scale of `b`, plus the input at `bias`.
Buffer biased_product(NodeView& node, const Quantized& a, const Quantized& b, size_t bias) {
  return plus_input(node, convert(node.graph, quantized_matmul(node.graph, a, b), b.by.scale->type),
                    bias);
}

}  // namespace

OperatorTable linear_family_operators() {
  const auto curve = [](const std::function<Expr(NodeView&, const Expr&)>& f) {
    return of_one([=](NodeView& node, const Buffer& x) {
      return elementwise(node.graph, {x}, [&](const Exprs& v) { return f(node, v[0]); });
    });
  };
  return {
      {"com.microsoft::DynamicQuantizeMatMul",
       [](NodeView& node) {
         return biased_product(node, quantize_dynamically(node.graph, node.input(0)),
                               quantized_input(node, 1, 2, 3), 4);
       }},
      {"com.microsoft::MatMulIntegerToFloat",
       [](NodeView& node) {
         return biased_product(node, quantized_input(node, 0, 2, 4), quantized_input(node, 1, 3, 5),
                               6);
       }},
      {"com.microsoft::QGemm", general_product},
      {"com.microsoft::QLinearAdd", of_pair(Op::Add)},
      {"com.microsoft::QLinearAveragePool", of_image([](NodeView& node, const Buffer& x) {
         return average_pool(node.graph, x, pooling_window(node),
                             {node.integer("count_include_pad", 0) != 0});
       })},
      {"com.microsoft::QLinearConcat", joined},
      {"com.microsoft::QLinearGlobalAveragePool", of_image([](NodeView& node, const Buffer& x) {
         return mean(node.graph, x, axis_range(2, x.rank()), true);
       })},
      {"com.microsoft::QLinearLeakyRelu", curve([](NodeView& node, const Expr& x) {
         return leaky_relu(x, make_const(kFloat32, node.real("alpha", 0.01)));
       })},
      {"com.microsoft::QLinearMul", of_pair(Op::Mul)},
      {"com.microsoft::QLinearReduceMean", of_one(reduced_mean)},
      {"com.microsoft::QLinearSigmoid", curve([](NodeView&, const Expr& x) { return sigmoid(x); })},
      {"com.microsoft::QLinearSoftmax", of_one(soft_maximum)},
      {"com.microsoft::QLinearWhere", chosen},
  };
}

}  // namespace tw::onnx

// Convolution, pooling, matrix products and batch norm.

#include "graph/ops/elementwise.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/reductions.h"
#include "graph/ops/windows.h"
#include "onnx/operator.h"

namespace tw::onnx {
namespace {

Window window_of(NodeView& node, Exprs kernel) {
  const size_t count = kernel.size();
  const std::string mode = node.text("auto_pad", "NOTSET");
  Dims pads = node.integers("pads", Dims(2 * count, 0));
  if (mode == "VALID") pads.assign(2 * count, 0);
  Window window{std::move(kernel), node.integers("strides", Dims(count, 1)),
                node.integers("dilations", Dims(count, 1)), slice(pads, 0, count),
                slice(pads, count)};
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    window.padding = mode == "SAME_UPPER" ? Padding::SameUpper : Padding::SameLower;
  } else if (mode != "NOTSET" && mode != "VALID" && !mode.empty()) {
    fail("'auto_pad' must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not '{}'", mode);
  }
  return window;
}

Window pooling_window(NodeView& node) {
  const Dims kernel = node.integers("kernel_shape");
  Window window = window_of(node, {kernel.begin(), kernel.end()});
  window.ceil_mode =
      node.integer("ceil_mode", 0) != 0 && node.text("auto_pad", "NOTSET") != "VALID";
  return window;
}

Outputs conv(NodeView& node) {
  const Buffer& weights = node.input(1);
  const Exprs kernel = slice(weights->shape, 2);
  const std::optional<Dims> actual = static_dims(kernel);
  if (const Dims stated = node.integers("kernel_shape", Dims());
      actual && !stated.empty() && stated != *actual) {
    fail("'kernel_shape' is {}, but the weights have a kernel of {}", format_dims(stated),
         format_dims(*actual));
  }
  const Buffer y = convolve(node.graph, node.input(0), weights, window_of(node, kernel),
                            node.integer("group", 1));
  return node.has_input(2) ? along_axis(node.graph, Op::Add, y, node.input(2), 1) : y;
}

Outputs gemm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const auto operand = [&](size_t position, const char* transposed) {
    require_rank(node.input(position), 2, 2, "each matrix");
    return node.integer(transposed, 0) != 0 ? transpose(graph, node.input(position), {1, 0})
                                            : node.input(position);
  };
  const auto scaled = [&](const Buffer& x, double factor) {
    const DType type = x->type.is_float() ? x->type : kFloat64;
    return factor == 1 ? x : elementwise(graph, {x}, [&](const Exprs& v) {
      return cast(x->type, cast(type, v[0]) * factor);
    });
  };
  const Buffer a = operand(0, "transA");
  const Buffer y = scaled(matmul(graph, a, operand(1, "transB")), node.real("alpha", 1));
  const double beta = node.real("beta", 1);
  return node.has_input(2) && beta != 0
             ? elementwise(graph, Op::Add, {y, scaled(node.input(2), beta)})
             : y;
}

Outputs batch_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("momentum");
  if (node.integer("training_mode", 0) != 0) fail("training mode is not supported");
  if (node.integer("spatial", 1) != 1) fail("'spatial' must be 1");
  const Buffer& x = node.input(0);
  require_rank(x, 2, SIZE_MAX, "the input");
  const auto parameter = [&](size_t position) {
    return convert(graph, node.input(position), accumulator_type(x->type));
  };
  const double epsilon = node.real("epsilon", 1e-5);
  const Buffer scale = elementwise(graph, {parameter(1), parameter(4)}, [&](const Exprs& v) {
    return v[0] / make_op(Op::Sqrt, {v[1] + epsilon});
  });
  const Buffer shift = elementwise(graph, {parameter(2), parameter(3), scale},
                                   [](const Exprs& v) { return v[0] - v[1] * v[2]; });
  return convert(
      graph,
      along_axis(graph, Op::Add, along_axis(graph, Op::Mul, parameter(0), scale, 1), shift, 1),
      x->type);
}

Outputs max_pooling(NodeView& node) {
  // It concerns only the indices output.
  node.ignore("storage_order");
  return max_pool(node.graph, node.input(0), pooling_window(node));
}

}  // namespace

OperatorTable network_operators() {
  return {
      {"AveragePool",
       [](NodeView& node) {
         return average_pool(node.graph, node.input(0), pooling_window(node),
                             node.integer("count_include_pad", 0) != 0);
       }},
      {"BatchNormalization", batch_norm},
      {"Conv", conv},
      {"Gemm", gemm},
      {"MatMul", [](NodeView& node) { return matmul(node.graph, node.input(0), node.input(1)); }},
      {"MaxPool", max_pooling},
  };
}

}  // namespace tw::onnx

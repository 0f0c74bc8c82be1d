#include "graph/ops/elementwise.h"
#include "graph/ops/reductions.h"
#include "onnx/operator.h"

namespace tw::onnx {
namespace {

using Reduce = std::function<Buffer(GraphBuilder&, const Buffer&, const Axes&, bool keep_dims)>;

Translator along_axes(const Reduce& build) {
  return [build](NodeView& node) {
    const Buffer& x = node.input(0);
    const Dims given = node.constants("axes", 1).value_or(Dims());
    const bool empty_means_all = node.integer("noop_with_empty_axes", 0) == 0;
    const Axes axes =
        given.empty() && empty_means_all ? axis_range(0, x.rank()) : resolve_axes(given, x.rank());
    return build(node.graph, x, axes, node.integer("keepdims", 1) != 0);
  };
}

Translator over_space(const Reduce& build) {
  return [build](NodeView& node) {
    require_rank(node.input(0), 2, SIZE_MAX, "the input");
    return build(node.graph, node.input(0), axis_range(2, node.input(0).rank()), true);
  };
}

Reduce plain(Reducer reducer) {
  return [reducer](GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
    return reduce(graph, x, reducer, axes, keep_dims);
  };
}

Outputs softmax_of(NodeView& node) {
  const Buffer& x = node.input(0);
  // Before opset 13 the input counts as a matrix whose columns start at the axis.
  const size_t axis = resolve_axis(node.integer("axis", node.opset < 13 ? 1 : -1), x.rank());
  return softmax(node.graph, x, axis_range(axis, node.opset < 13 ? x.rank() : axis + 1));
}

Outputs layer_norm(NodeView& node) {
  const Buffer& x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const DType stash = element_type(node.integer("stash_type", 1));
  const Standardized parts =
      standardize(node.graph, x, axis_range(axis, x.rank()), node.real("epsilon", 1e-5));
  Buffer y = elementwise(node.graph, Op::Mul, {parts.value, node.input(1)});
  if (node.has_input(2)) y = elementwise(node.graph, Op::Add, {y, node.input(2)});
  return std::vector{y, convert(node.graph, parts.mean, stash),
                     convert(node.graph, parts.inverse_deviation, stash)};
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"GlobalAveragePool", over_space(mean)},
      {"GlobalMaxPool", over_space(plain(Reducer::Max))},
      {"LayerNormalization", layer_norm},
      {"ReduceMax", along_axes(plain(Reducer::Max))},
      {"ReduceMean", along_axes(mean)},
      {"ReduceMin", along_axes(plain(Reducer::Min))},
      {"ReduceProd", along_axes(plain(Reducer::Product))},
      {"ReduceSum", along_axes(plain(Reducer::Sum))},
      {"Softmax", softmax_of},
  };
}

}  // namespace tw::onnx

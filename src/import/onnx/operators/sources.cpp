// Operators that make tensors out of attributes and sizes.

#include "import/onnx/operator.h"
#include "ops/creation.h"

namespace tw::onnx {
namespace {

template <class T>
Buffer vector_of(NodeView& node, DType type, const std::vector<T>& values) {
  return node.graph.literal(type, {std::ssize(values)}, Exprs(values.begin(), values.end()));
}

Outputs constant(NodeView& node) {
  if (node.has("value_float")) return node.graph.literal(kFloat32, {}, {node.real("value_float")});
  if (node.has("value_int")) return node.graph.literal(kInt64, {}, {node.integer("value_int")});
  if (node.has("value_floats")) return vector_of(node, kFloat32, node.reals("value_floats"));
  if (node.has("value_ints")) return vector_of(node, kInt64, node.integers("value_ints"));
  if (node.has("value_string")) return node.graph.literal(kInt64, {}, {node.code("value_string")});
  if (node.has("value_strings")) return vector_of(node, kInt64, node.codes("value_strings"));
  if (node.has("sparse_value")) return node.graph.constant("constant", node.tensor("sparse_value"));
  if (!node.has("value")) node.require_all_read();
  return node.graph.constant("constant", node.tensor("value"));
}

Outputs constant_of_shape(NodeView& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : Tensor::zeros(kFloat32, {});
  if (value.size() != 1) fail("'value' must have one element, but has {}", value.size());
  const Exprs shape = node.graph.read_sizes(node.input(0));
  for (const Expr& extent : shape)
    node.graph.require(le(0, extent), "an extent of the shape is {}", {extent});
  return full(node.graph, shape, make_const(Scalar::read(value.type(), value.data())));
}

Outputs shape_of(NodeView& node) {
  const Exprs& shape = node.input(0)->shape;
  const auto edge = [rank = std::ssize(shape)](int64_t axis) {
    return static_cast<size_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return vector_of(
      node, kInt64,
      slice(shape, edge(node.integer("start", 0)), edge(node.integer("end", INT64_MAX))));
}

Outputs range(NodeView& node) {
  require_same_type({node.input(0), node.input(1), node.input(2)});
  node.ignore("stash_type");
  const Expr start = node.scalar(0);
  const Expr limit = node.scalar(1);
  const Expr step = node.scalar(2);
  return arange(node.graph, node.input(0)->type, start, limit, step);
}

}  // namespace

OperatorTable source_operators() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Range", range},
      {"Shape", shape_of},
      {"Size",
       [](NodeView& node) { return node.graph.literal(kInt64, {}, {node.input(0).size()}); }},
  };
}

}  // namespace tw::onnx

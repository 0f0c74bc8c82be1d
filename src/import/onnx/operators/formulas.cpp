#include "import/onnx/operators/formulas.h"

namespace tw::onnx {

Buffer apply_unary(NodeView& node, const Unary& formula) {
  return elementwise_widened(node.graph, {node.input(0)},
                             [&](const Exprs& x) { return formula(x[0]); });
}

Buffer apply_binary(NodeView& node, const Binary& formula) {
  return elementwise_widened(node.graph, {node.input(0), node.input(1)},
                             [&](const Exprs& x) { return formula(x[0], x[1]); });
}

NodeImporter unary(const Unary& formula) {
  return [formula](NodeView& node) { return apply_unary(node, formula); };
}

NodeImporter unary(Op op) {
  return unary([op](const Expr& x) { return make_op(op, {x}); });
}

NodeImporter with_floats(const Unary& formula) {
  return [formula](NodeView& node) {
    require_floats(node.input(0));
    return apply_unary(node, formula);
  };
}

NodeImporter binary(const Binary& formula) {
  return [formula](NodeView& node) { return apply_binary(node, formula); };
}

void require_unset(NodeView& node, const std::vector<std::string>& attributes) {
  for (const std::string& attribute : attributes) {
    if (node.integer(attribute, 0) != 0) fail("'{}' is not supported", attribute);
  }
}

Buffer plus_input(NodeView& node, const Buffer& x, size_t position) {
  return node.has_input(position) ? elementwise(node.graph, Op::Add, {x, node.input(position)}) : x;
}

size_t choice_of(NodeView& node, const std::string& attribute,
                 const std::vector<std::string>& choices) {
  const std::string given = node.text(attribute, choices[0]);
  if (!contains(choices, given))
    fail("'{}' must be one of {}, not '{}'", attribute, join(choices), given);
  return index_of(choices, given);
}

}  // namespace tw::onnx

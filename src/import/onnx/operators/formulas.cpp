#include "import/onnx/operators/formulas.h"

#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Buffer apply_widened(NodeView& node, const std::vector<Buffer>& inputs, const Formula& formula) {
  require_same_type(inputs);
  const DType type = inputs[0]->type;
  return elementwise(node.graph, inputs, [&](const Exprs& x) {
    const Expr result =
        formula(map(x, [&](const Expr& each) { return cast(accumulator_type(type), each); }));
    return result.type().is_float() ? cast(type, result) : result;
  });
}

}  // namespace

Buffer apply_unary(NodeView& node, const Unary& formula) {
  return apply_widened(node, {node.input(0)}, [&](const Exprs& x) { return formula(x[0]); });
}

Buffer apply_binary(NodeView& node, const Binary& formula) {
  return apply_widened(node, {node.input(0), node.input(1)},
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

size_t choice_of(NodeView& node, const std::string& attribute,
                 const std::vector<std::string>& choices) {
  const std::string given = node.text(attribute, choices[0]);
  if (!contains(choices, given))
    fail("'{}' must be one of {}, not '{}'", attribute, join(choices), given);
  return index_of(choices, given);
}

}  // namespace tw::onnx

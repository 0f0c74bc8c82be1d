// Operators that the user defines as loop-IR functions.

#include "ops/custom.h"

#include "import/onnx/operator.h"

namespace tw::onnx {

NodeImporter custom_operator(const Function& func) {
  return [func](NodeView& node) {
    const auto attribute = [&](const Var& parameter) {
      const std::string& name = parameter->name;
      if (!node.has(name)) return Expr();
      return parameter.type().is_float() ? make_const(parameter.type(), node.real(name))
                                         : make_const(parameter.type(), node.integer(name));
    };
    return apply_function(node.graph, func,
                          node.has_input(0) ? node.inputs() : std::vector<Buffer>(), attribute);
  };
}

}  // namespace tw::onnx

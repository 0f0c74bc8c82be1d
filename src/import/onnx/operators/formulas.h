#pragma once

// Translators for operators that apply one formula to each element.

#include "import/onnx/operator.h"
#include "ops/elementwise.h"

namespace tw::onnx {

using Unary = std::function<Expr(const Expr&)>;
using Binary = std::function<Expr(const Expr&, const Expr&)>;

/// These apply `elementwise_widened` to the first input, or to the first two.
Buffer apply_unary(NodeView& node, const Unary& formula);
Buffer apply_binary(NodeView& node, const Binary& formula);
NodeImporter unary(const Unary& formula);
NodeImporter unary(Op op);
/// Refuses any other type.
NodeImporter with_floats(const Unary& formula);
NodeImporter binary(const Binary& formula);

/// The position among `choices` of a string attribute. The first is the default.
size_t choice_of(NodeView& node, const std::string& attribute,
                 const std::vector<std::string>& choices);
/// Fails unless each of these integer attributes is 0 or absent.
void require_unset(NodeView& node, const std::vector<std::string>& attributes);

/// `x` plus the input at `position`, if there is one.
Buffer plus_input(NodeView& node, const Buffer& x, size_t position);

}  // namespace tw::onnx

// Arithmetic, logic, comparisons and casts.

#include "import/onnx/operators/formulas.h"
#include "ir/formulas.h"
#include "ops/creation.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

using X = const Expr&;

NodeImporter of_all(Op op) {
  return [op](NodeView& node) { return combine_all(node.graph, op, node.inputs()); };
}

NodeImporter of_two(Op op) {
  return
      [op](NodeView& node) { return elementwise(node.graph, op, {node.input(0), node.input(1)}); };
}

/// The IR has one operation for bools and for bits, where ONNX has two.
NodeImporter logical(const NodeImporter& translate, bool is_bitwise = false) {
  return [=](NodeView& node) {
    const DType type = node.input(0)->type;
    if (is_bitwise ? !type.is_integer() : !type.is_bool())
      fail("the input must hold {}, not {}", is_bitwise ? "integers" : "bools", type.name());
    return translate(node);
  };
}

NodeImporter bitwise(const NodeImporter& translate) { return logical(translate, true); }

Outputs clip_of(NodeView& node) {
  const DType type = node.input(0)->type;
  const auto bound = [&](const char* name, size_t position, Scalar extreme) {
    if (node.has(name)) return make_const(accumulator_type(type), node.real(name));
    if (node.has_input(position)) {
      require_same_type({node.input(0), node.input(position)});
      return node.scalar(position);
    }
    // The finite number next to an infinity.
    if (type.is_float()) --extreme.bits;
    return make_const(extreme);
  };
  // The bounds were float32 attributes at first.
  const DType widest = node.opset < 11 ? accumulator_type(type) : type;
  const Expr low = bound("min", 1, Scalar::lowest(widest));
  const Expr high = bound("max", 2, Scalar::highest(widest));
  return clip(node.graph, node.input(0), low, high);
}

Outputs modulo(NodeView& node) {
  return apply_binary(node, node.integer("fmod", 0) != 0 ? truncated_remainder : floor_remainder);
}

Outputs bit_shift(NodeView& node) {
  if (!node.has("direction")) fail("the attribute 'direction' is missing");
  const Op op =
      choice_of(node, "direction", {"LEFT", "RIGHT"}) == 0 ? Op::ShiftLeft : Op::ShiftRight;
  return elementwise(node.graph, op, {node.input(0), node.input(1)});
}

Outputs detect_infinities(NodeView& node) {
  const bool positive = node.integer("detect_positive", 1) != 0;
  const bool negative = node.integer("detect_negative", 1) != 0;
  require_floats(node.input(0));
  return apply_unary(node, [&](X x) { return is_infinite(x, positive, negative); });
}

Outputs where_of(NodeView& node) {
  return where(node.graph, node.input(0), node.input(1), node.input(2));
}

Buffer cast_to(NodeView& node, DType type) {
  // This matters only for a type that we lack.
  node.ignore("round_mode");
  const bool saturates = node.integer("saturate", 1) != 0;
  return type.is_float() && type.bits == 8 && saturates
             ? elementwise(node.graph, {node.input(0)},
                           [&](const Exprs& v) { return cast_saturating(type, v[0]); })
             : convert(node.graph, node.input(0), type);
}

Outputs bit_cast(NodeView& node) {
  return reinterpret_elements(node.graph, node.input(0), element_type(node.integer("to")));
}

Outputs dropout(NodeView& node) {
  node.ignore("ratio");
  node.ignore("seed");
  if (node.has_input(2)) node.graph.require(~node.scalar(2), "training mode is not supported");
  const DType mask = node.opset < 10 ? node.input(0)->type : kBool;
  return std::vector{node.input(0), full(node.graph, node.input(0)->shape, make_const(mask, 1))};
}

}  // namespace

OperatorTable elementwise_operators() {
  return {
      {"Abs", unary(Op::Abs)},
      {"Acos", with_floats(arccosine)},
      {"Acosh", with_floats(inverse_hyperbolic_cosine)},
      {"Add", of_two(Op::Add)},
      {"And", logical(of_two(Op::And))},
      {"Asin", with_floats(arcsine)},
      {"Asinh", with_floats(inverse_hyperbolic_sine)},
      {"Atan", unary(Op::Atan)},
      {"Atanh", with_floats(inverse_hyperbolic_tangent)},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", bitwise(of_two(Op::And))},
      {"BitwiseNot", bitwise(unary(Op::Not))},
      {"BitwiseOr", bitwise(of_two(Op::Or))},
      {"BitwiseXor", bitwise(of_two(Op::Xor))},
      {"Cast", [](NodeView& node) { return cast_to(node, coded_type(node.integer("to"))); }},
      {"CastLike", [](NodeView& node) { return cast_to(node, node.input(1)->type); }},
      {"Ceil", unary(Op::Ceil)},
      {"Clip", clip_of},
      {"Cos", unary(Op::Cos)},
      {"Cosh", with_floats(hyperbolic_cosine)},
      {"Div", binary(quotient)},
      {"Dropout", dropout},
      {"Equal", binary(eq)},
      {"Erf", unary(error_function)},
      {"Exp", unary(Op::Exp)},
      {"Expm1", unary(Op::Expm1)},
      {"Floor", unary(Op::Floor)},
      {"Greater", binary([](X a, X b) { return lt(b, a); })},
      {"GreaterOrEqual", binary([](X a, X b) { return le(b, a); })},
      {"Identity", [](NodeView& node) { return node.input(0); }},
      {"IsInf", detect_infinities},
      {"IsNaN", unary([](X x) { return ne(x, x); })},
      {"Less", binary(lt)},
      {"LessOrEqual", binary(le)},
      {"Log", unary(Op::Log)},
      {"Log1p", unary(Op::Log1p)},
      {"Max", of_all(Op::Max)},
      {"Mean", [](NodeView& node) { return mean_of_all(node.graph, node.inputs()); }},
      {"Min", of_all(Op::Min)},
      {"Mod", modulo},
      {"Mul", of_two(Op::Mul)},
      {"Neg", unary(Op::Neg)},
      {"Not", logical(unary(Op::Not))},
      {"Or", logical(of_two(Op::Or))},
      {"Pow", [](NodeView& node) { return raise(node.graph, node.input(0), node.input(1)); }},
      {"Reciprocal", with_floats([](X x) { return 1.0 / x; })},
      {"Round", unary(Op::Round)},
      {"Sign", unary(sign_of)},
      {"Sin", unary(Op::Sin)},
      {"Sinh", with_floats(hyperbolic_sine)},
      {"Sqrt", unary(Op::Sqrt)},
      {"Sub", of_two(Op::Sub)},
      {"Sum", [](NodeView& node) { return sum_of_all(node.graph, node.inputs()); }},
      {"Tan", unary(tangent)},
      {"Tanh", unary(Op::Tanh)},
      {"Where", where_of},
      {"Xor", logical(of_two(Op::Xor))},
  };
}

}  // namespace tw::onnx

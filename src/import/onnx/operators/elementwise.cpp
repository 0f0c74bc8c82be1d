// Arithmetic, logic, comparisons and casts.

#include <cmath>

#include "import/onnx/operators/formulas.h"
#include "ops/formulas.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

using X = const Expr&;

/// Combines any number of inputs from left to right.
NodeImporter chain(Op op) {
  return [op](NodeView& node) {
    Buffer result = node.input(0);
    for (const Buffer& next : slice(node.inputs(), 1))
      result = elementwise(node.graph, op, {result, next});
    return result;
  };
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

NodeImporter total(bool is_mean) {
  return [is_mean](NodeView& node) {
    const std::vector<Buffer> inputs = node.inputs();
    require_same_type(inputs);
    if (is_mean) require_floats(inputs[0]);
    const DType type = inputs[0]->type;
    Buffer sum = convert(node.graph, inputs[0], accumulator_type(type));
    for (const Buffer& next : slice(inputs, 1))
      sum = elementwise(node.graph, Op::Add, {sum, convert(node.graph, next, sum->type)});
    if (is_mean)
      sum = elementwise(node.graph, {sum}, [&](const Exprs& x) { return x[0] / inputs.size(); });
    return convert(node.graph, sum, type);
  };
}

Outputs clip(NodeView& node) {
  const DType type = node.input(0)->type;
  const auto bound = [&](const char* name, size_t position, Scalar extreme) {
    if (node.has(name)) return make_const(accumulator_type(type), node.real(name));
    if (node.has_input(position)) return node.scalar(position);
    // The finite number next to an infinity.
    if (type.is_float()) --extreme.bits;
    return make_const(extreme);
  };
  const Expr low = bound("min", 1, Scalar::lowest(type));
  const Expr high = bound("max", 2, Scalar::highest(type));
  return apply_unary(
      node, [&](X x) { return minimum(maximum(x, cast(x.type(), low)), cast(x.type(), high)); });
}

Outputs modulo(NodeView& node) {
  const bool truncates = node.integer("fmod", 0) != 0;
  return apply_binary(node, [&](X a, X b) {
    if (!a.type().is_float()) return make_op(truncates ? Op::TruncMod : Op::FloorMod, {a, b});
    return truncates ? make_op(Op::Fmod, {a, b}) : floor_remainder(a, b);
  });
}

Outputs bit_shift(NodeView& node) {
  const Op op =
      choice_of(node, "direction", {"LEFT", "RIGHT"}) == 0 ? Op::ShiftLeft : Op::ShiftRight;
  return elementwise(node.graph, op, {node.input(0), node.input(1)});
}

Outputs is_infinite(NodeView& node) {
  const Expr positive = node.integer("detect_positive", 1) != 0;
  const Expr negative = node.integer("detect_negative", 1) != 0;
  require_floats(node.input(0));
  return apply_unary(
      node, [&](X x) { return (positive & eq(x, INFINITY)) | (negative & eq(x, -INFINITY)); });
}

Expr sign(X x) {
  return select(lt(0, x), make_const(x.type(), 1), select(lt(x, 0), make_const(x.type(), -1), x));
}

Expr error_function(X x) {
  return cast(x.type(), make_op(Op::Erf, {cast(real_type(x.type()), x)}));
}

Outputs where(NodeView& node) {
  require_same_type({node.input(1), node.input(2)});
  return elementwise(node.graph, {node.input(0), node.input(1), node.input(2)},
                     [](const Exprs& x) { return select(x[0], x[1], x[2]); });
}

Buffer cast_to(NodeView& node, DType type) {
  // These two matter only for 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  return convert(node.graph, node.input(0), type);
}

Outputs bit_cast(NodeView& node) {
  const DType type = element_type(node.integer("to"));
  return elementwise(node.graph, {node.input(0)}, [&](const Exprs& x) {
    const Expr bits = x[0].type().is_bool() ? cast(kUInt8, x[0]) : x[0];
    return cast(type, reinterpret(type.is_bool() ? kUInt8 : type, bits));
  });
}

Outputs dropout(NodeView& node) {
  node.ignore("ratio");
  node.ignore("seed");
  if (node.has_input(2)) node.graph.require(~node.scalar(2), "training mode is not supported");
  const DType mask = node.opset < 10 ? node.input(0)->type : kBool;
  return std::vector{node.input(0), node.graph.compute(node.input(0)->shape, [&](const Exprs&) {
                       return make_const(mask, 1);
                     })};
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
      {"Cast", [](NodeView& node) { return cast_to(node, element_type(node.integer("to"))); }},
      {"CastLike", [](NodeView& node) { return cast_to(node, node.input(1)->type); }},
      {"Ceil", unary(Op::Ceil)},
      {"Clip", clip},
      {"Cos", unary(Op::Cos)},
      {"Cosh", with_floats(hyperbolic_cosine)},
      {"Div", binary([](X a, X b) {
         return make_op(a.type().is_float() ? Op::Div : Op::TruncDiv, {a, b});
       })},
      {"Dropout", dropout},
      {"Equal", binary(eq)},
      {"Erf", unary(error_function)},
      {"Exp", unary(Op::Exp)},
      {"Expm1", unary(Op::Expm1)},
      {"Floor", unary(Op::Floor)},
      {"Greater", binary([](X a, X b) { return lt(b, a); })},
      {"GreaterOrEqual", binary([](X a, X b) { return le(b, a); })},
      {"Identity", [](NodeView& node) { return node.input(0); }},
      {"IsInf", is_infinite},
      {"IsNaN", unary([](X x) { return ne(x, x); })},
      {"Less", binary(lt)},
      {"LessOrEqual", binary(le)},
      {"Log", unary(Op::Log)},
      {"Log1p", unary(Op::Log1p)},
      {"Max", chain(Op::Max)},
      {"Mean", total(true)},
      {"Min", chain(Op::Min)},
      {"Mod", modulo},
      {"Mul", of_two(Op::Mul)},
      {"Neg", unary(Op::Neg)},
      {"Not", logical(unary(Op::Not))},
      {"Or", logical(of_two(Op::Or))},
      {"Pow", [](NodeView& node) { return raise(node.graph, node.input(0), node.input(1)); }},
      {"Reciprocal", with_floats([](X x) { return 1.0 / x; })},
      {"Round", unary(Op::Round)},
      {"Sign", unary(sign)},
      {"Sin", unary(Op::Sin)},
      {"Sinh", with_floats(hyperbolic_sine)},
      {"Sqrt", unary(Op::Sqrt)},
      {"Sub", of_two(Op::Sub)},
      {"Sum", total(false)},
      {"Tan", unary(tangent)},
      {"Tanh", unary(Op::Tanh)},
      {"Where", where},
      {"Xor", logical(of_two(Op::Xor))},
  };
}

}  // namespace tw::onnx

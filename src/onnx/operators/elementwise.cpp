#include "graph/ops/elementwise.h"

#include <numbers>

#include "graph/ops/reductions.h"
#include "onnx/operator.h"

namespace tw::onnx {
namespace {

using Unary = std::function<Expr(const Expr&)>;

/// Works in float32 on float16, so that a formula of several steps rounds once.
Buffer apply_unary(NodeView& node, const Unary& formula) {
  const DType type = node.input(0)->type;
  return elementwise(node.graph, {node.input(0)}, [&](const Exprs& x) {
    const Expr result = formula(cast(accumulator_type(type), x[0]));
    return result.type().is_float() ? cast(type, result) : result;
  });
}

Translator unary(const Unary& formula) {
  return [formula](NodeView& node) { return apply_unary(node, formula); };
}

Translator unary(Op op) {
  return unary([op](const Expr& x) { return make_op(op, {x}); });
}

Translator binary(const std::function<Expr(const Expr&, const Expr&)>& formula) {
  return [formula](NodeView& node) {
    require_same_type({node.input(0), node.input(1)});
    return elementwise(node.graph, {node.input(0), node.input(1)},
                       [&](const Exprs& x) { return formula(x[0], x[1]); });
  };
}

/// Combines any number of inputs from left to right.
Translator chain(Op op) {
  return [op](NodeView& node) {
    Buffer result = node.input(0);
    for (const Buffer& next : slice(node.inputs(), 1))
      result = elementwise(node.graph, op, {result, next});
    return result;
  };
}

Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}
Expr leaky(const Expr& x, const Expr& slope) { return select(lt(x, 0), x * slope, x); }

Outputs clip(NodeView& node) {
  return apply_unary(node, [&](Expr x) {
    for (const auto& [op, name, position] :
         {std::tuple(Op::Max, "min", 1), std::tuple(Op::Min, "max", 2)}) {
      if (node.has(name)) x = make_adapted(op, {x, node.real(name)});
      if (node.has_input(position)) x = make_op(op, {x, cast(x.type(), node.scalar(position))});
    }
    return x;
  });
}

Outputs modulo(NodeView& node) {
  const Op op = node.integer("fmod", 0) != 0 ? Op::TruncMod : Op::FloorMod;
  return elementwise(node.graph, op, {node.input(0), node.input(1)});
}

Outputs gelu(NodeView& node) {
  const std::string mode = node.text("approximate", "none");
  if (mode != "none" && mode != "tanh") fail("'approximate' must be none or tanh, not '{}'", mode);
  return apply_unary(node, [&](const Expr& x) {
    const Expr curve = mode == "none"
                           ? make_op(Op::Erf, {x * (1 / std::numbers::sqrt2)})
                           : make_op(Op::Tanh, {(x + x * x * x * 0.044715) *
                                                (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
    return x * 0.5 * (curve + 1.0);
  });
}

Outputs where(NodeView& node) {
  require_same_type({node.input(1), node.input(2)});
  return elementwise(node.graph, {node.input(0), node.input(1), node.input(2)},
                     [](const Exprs& x) { return select(x[0], x[1], x[2]); });
}

Outputs cast_to(NodeView& node) {
  // These two matter only for 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  return convert(node.graph, node.input(0), element_type(node.integer("to")));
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
  using X = const Expr&;
  return {
      {"Abs", unary(Op::Abs)},
      {"Add", chain(Op::Add)},
      {"And", chain(Op::And)},
      {"Cast", cast_to},
      {"Ceil", unary(Op::Ceil)},
      {"Clip", clip},
      {"Div", binary([](X a, X b) {
         return make_op(a.type().is_float() ? Op::Div : Op::TruncDiv, {a, b});
       })},
      {"Dropout", dropout},
      {"Equal", binary(eq)},
      {"Erf", unary(Op::Erf)},
      {"Exp", unary(Op::Exp)},
      {"Floor", unary(Op::Floor)},
      {"Gelu", gelu},
      {"Greater", binary([](X a, X b) { return lt(b, a); })},
      {"GreaterOrEqual", binary([](X a, X b) { return le(b, a); })},
      {"HardSigmoid",
       [](NodeView& node) {
         return apply_unary(node, [&](X x) {
           return clamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1);
         });
       }},
      {"HardSwish", unary([](X x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); })},
      {"Identity", [](NodeView& node) { return node.input(0); }},
      {"IsNaN", unary([](X x) { return ne(x, x); })},
      {"LeakyRelu",
       [](NodeView& node) {
         return apply_unary(node, [&](X x) { return leaky(x, node.real("alpha", 0.01)); });
       }},
      {"Less", binary(lt)},
      {"LessOrEqual", binary(le)},
      {"Log", unary(Op::Log)},
      {"Max", chain(Op::Max)},
      {"Min", chain(Op::Min)},
      {"Mod", modulo},
      {"Mul", chain(Op::Mul)},
      {"Neg", unary(Op::Neg)},
      {"Not", unary(Op::Not)},
      {"Or", chain(Op::Or)},
      {"PRelu", binary(leaky)},
      {"Pow",
       [](NodeView& node) {
         return elementwise(node.graph, {node.input(0), node.input(1)},
                            [](const Exprs& x) { return power(x[0], x[1]); });
       }},
      {"Reciprocal", unary([](X x) { return 1.0 / x; })},
      {"Relu", unary([](X x) { return maximum(x, 0); })},
      {"Round", unary(Op::Round)},
      {"Sigmoid", unary(sigmoid)},
      {"Sqrt", unary(Op::Sqrt)},
      {"Sub", chain(Op::Sub)},
      {"Sum", chain(Op::Add)},
      {"Tanh", unary(Op::Tanh)},
      {"Where", where},
      {"Xor", chain(Op::Xor)},
  };
}

}  // namespace tw::onnx

// Operators of one element at a time, with their gradients where those are operators too.

#include <cmath>
#include <numbers>

#include "import/fx/call.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

/// The arguments at one point of the result.
class Elements {
 public:
  Elements(const AtenCall& of, Exprs at, DType type) : call(of), at_(std::move(at)), type_(type) {}

  /// Promoted, and then widened if that is to a narrow float.
  Expr operator[](const char* name) const {
    const Expr given = as_given(name);
    const bool is_number = !call.is_tensor(name) || call.tensor(name).rank() == 0;
    return cast(accumulator_type(type_),
                is_number && type_.is_float() ? given : cast(type_, given));
  }

  /// PyTorch has decided which extents are 1, so no symbol is broadcast.
  Expr as_given(const char* name) const {
    if (!call.is_tensor(name)) return call.number(name);
    const Buffer x = call.tensor(name);
    Exprs own = slice(at_, at_.size() - x.rank());
    for (size_t axis = 0; axis < own.size(); ++axis) {
      if (x->shape[axis].as_int() == 1) own[axis] = 0;
    }
    return call.graph.fold(x[own]);
  }

  Expr truth(const char* name) const { return cast(kBool, as_given(name)); }

  const AtenCall& call;

 private:
  Exprs at_;
  DType type_;
};

using PointRule = std::function<Expr(const Elements&)>;

Converter at_each_point(const PointRule& rule) {
  return single([=](const AtenCall& call) {
    return call.graph.compute(call.shape(), [&](const Exprs& at) {
      return cast(call.type(), rule(Elements(call, at, call.type())));
    });
  });
}

Converter of_one(const std::function<Expr(const Expr&)>& function) {
  return at_each_point([=](const Elements& x) { return function(x["self"]); });
}

Converter of_one(Op op) {
  return of_one([=](const Expr& x) { return make_op(op, {x}); });
}

using PairRule = std::function<Expr(const Expr&, const Expr&)>;

Converter of_two(const PairRule& function) {
  return at_each_point([=](const Elements& x) { return function(x["self"], x["other"]); });
}

/// Bools take the second operation.
PairRule either(Op on_numbers, Op on_bools) {
  return [=](const Expr& a, const Expr& b) {
    return make_op(a.type().is_bool() ? on_bools : on_numbers, {a, b});
  };
}

Converter rounding(Op op) {
  return of_one([=](const Expr& x) { return x.type().is_float() ? make_op(op, {x}) : x; });
}

Converter comparison(Op op, bool is_mirrored = false) {
  return at_each_point([=](const Elements& x) {
    const DType common = x.call.common_type();
    const auto side = [&](const char* name) {
      return cast(common.is_bool() ? kUInt8 : common, cast(common, x.as_given(name)));
    };
    return make_op(op,
                   {side(is_mirrored ? "other" : "self"), side(is_mirrored ? "self" : "other")});
  });
}

Converter logical(Op op) {
  return at_each_point(
      [=](const Elements& x) { return make_op(op, {x.truth("self"), x.truth("other")}); });
}

Converter float_test(const std::function<Expr(const Expr&)>& test) {
  return at_each_point([=](const Elements& x) {
    const Expr value = x.as_given("self");
    return value.type().is_float() ? test(cast(accumulator_type(value.type()), value)) : false;
  });
}

Expr scaled_other(const Elements& x) {
  const bool is_plain = cast(kFloat64, x.call.number("alpha")) == Expr(1.0);
  return is_plain ? x["other"] : either(Op::Mul, Op::And)(x["other"], x["alpha"]);
}

// As in Python, the remainder decides, since the quotient may have been rounded up to a whole one.
Expr floored_quotient(const Expr& a, const Expr& b) {
  if (!a.type().is_float()) return a / b;
  const Expr rest = truncated_remainder(a, b);
  const Expr whole = round_to_even((a - rest) / b);
  return select(eq(b, 0), a / b, select(ne(rest, 0) & ne(lt(b, 0), lt(rest, 0)), whole - 1, whole));
}

Expr divide(const Elements& x) {
  const std::string mode = x.call.text("rounding_mode");
  if (mode == "floor") return floored_quotient(x["self"], x["other"]);
  const Expr result = quotient(x["self"], x["other"]);
  return mode == "trunc" && result.type().is_float() ? make_op(Op::Trunc, {result}) : result;
}

/// PyTorch raises an error where we would give a number.
Converter checking_divisors(const Converter& convert) {
  return [=](const AtenCall& call) {
    if (call.type().is_integer()) {
      const Buffer divisors = tw::convert(call.graph, call.tensor("other"), kBool);
      call.graph.require(
          eq(product(call.shape()), 0) |
              reduce(call.graph, divisors, Reducer::And, axis_range(0, divisors.rank()), false)[{}],
          "an integer is divided by zero");
    }
    return convert(call);
  };
}

/// PyTorch takes a root for a plain half, which differs at -0 and at minus infinity.
Expr real_power(const Elements& x) {
  const Expr exponent = x.call.is_tensor("exponent") ? 0 : x.call.number("exponent");
  if (exponent == Expr(0.5)) return make_op(Op::Sqrt, {x["self"]});
  if (exponent == Expr(-0.5)) return 1.0 / make_op(Op::Sqrt, {x["self"]});
  return power(x["self"], x["exponent"]);
}

Tensors raise_to_power(const AtenCall& call) {
  if (call.type().is_float()) return at_each_point(real_power)(call);
  const DType type = call.type().is_bool() ? kUInt8 : call.type();
  return {raise(call.graph, convert(call.graph, call.tensor(), type),
                convert(call.graph, call.tensor("exponent"), type))};
}

Expr bounded(const Elements& x) {
  const Expr above = x.call.has("min") ? either(Op::Max, Op::Or)(x["self"], x["min"]) : x["self"];
  return x.call.has("max") ? either(Op::Min, Op::And)(above, x["max"]) : above;
}

Expr sign_or_zero(const Expr& x) {
  if (x.type().is_bool()) return x;
  return cast(x.type(), lt(0, x)) - cast(x.type(), lt(x, 0));
}

bool is_approximate(const Elements& x) { return x.call.text("approximate") == "tanh"; }

}  // namespace

AtenTable pointwise_operators() {
  using Of = const Expr&;
  using At = const Elements&;
  return {
      {"abs.default", of_one(Op::Abs)},
      {"acos.default", of_one(arccosine)},
      {"acosh.default", of_one(inverse_hyperbolic_cosine)},
      {"add.Tensor add.Scalar",
       at_each_point([](At x) { return either(Op::Add, Op::Or)(x["self"], scaled_other(x)); })},
      {"asin.default", of_one(arcsine)},
      {"asinh.default", of_one(inverse_hyperbolic_sine)},
      {"atan.default", of_one(Op::Atan)},
      {"atan2.default", of_two(angle_of)},
      {"atanh.default", of_one(inverse_hyperbolic_tangent)},
      {"bitwise_and.Tensor bitwise_and.Scalar", of_two(either(Op::And, Op::And))},
      {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
       "__lshift__.Scalar",
       of_two(either(Op::ShiftLeft, Op::ShiftLeft))},
      {"bitwise_not.default", of_one(Op::Not)},
      {"bitwise_or.Tensor bitwise_or.Scalar", of_two(either(Op::Or, Op::Or))},
      {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
       "__rshift__.Scalar",
       of_two(either(Op::ShiftRight, Op::ShiftRight))},
      {"bitwise_xor.Tensor bitwise_xor.Scalar", of_two(either(Op::Xor, Op::Xor))},
      {"ceil.default", rounding(Op::Ceil)},
      {"clamp.default clamp.Tensor", at_each_point(bounded)},
      {"copy.default copy_.default", at_each_point([](At x) { return x.as_given("src"); })},
      {"copysign.Tensor copysign.Scalar", of_two(copy_sign)},
      {"cos.default", of_one(Op::Cos)},
      {"cosh.default", of_one(hyperbolic_cosine)},
      {"div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor",
       checking_divisors(at_each_point(divide))},
      {"elu.default", at_each_point([](At x) {
         const Expr below = make_op(Op::Expm1, {x["self"] * x["input_scale"]}) * x["alpha"];
         return select(le(x["self"], 0), below, x["self"]) * x["scale"];
       })},
      {"eq.Tensor eq.Scalar", comparison(Op::Eq)},
      {"erf.default", of_one(Op::Erf)},
      {"exp.default", of_one(Op::Exp)},
      {"exp2.default", of_one([](Of x) { return power(make_const(x.type(), 2), x); })},
      {"expm1.default", of_one(Op::Expm1)},
      {"floor.default", rounding(Op::Floor)},
      {"floor_divide.default floor_divide.Scalar", checking_divisors(of_two(floored_quotient))},
      {"fmod.Tensor fmod.Scalar", checking_divisors(of_two(truncated_remainder))},
      {"ge.Tensor ge.Scalar", comparison(Op::Le, true)},
      {"gelu.default", at_each_point([](At x) { return gelu(x["self"], is_approximate(x)); })},
      {"gelu_backward.default", at_each_point([](At x) {
         return x["grad_output"] * gelu_slope(x["self"], is_approximate(x));
       })},
      {"gt.Tensor gt.Scalar", comparison(Op::Lt, true)},
      {"hardswish.default", of_one(hard_swish)},
      {"hardtanh.default",
       at_each_point([](At x) { return clamp(x["self"], x["min_val"], x["max_val"]); })},
      {"hypot.default", of_two(hypotenuse)},
      {"isinf.default", float_test([](Of x) { return is_infinite(x, true, true); })},
      {"isnan.default", float_test([](Of x) { return ne(x, x); })},
      {"le.Tensor le.Scalar", comparison(Op::Le)},
      {"leaky_relu.default",
       at_each_point([](At x) { return leaky_relu(x["self"], x["negative_slope"]); })},
      {"log.default", of_one(Op::Log)},
      {"log10.default", of_one([](Of x) { return logarithm(x) / std::numbers::ln10; })},
      {"log1p.default", of_one(Op::Log1p)},
      {"log2.default", of_one(binary_logarithm)},
      {"logical_and.default", logical(Op::And)},
      {"logical_not.default", at_each_point([](At x) { return ~x.truth("self"); })},
      {"logical_or.default", logical(Op::Or)},
      {"logical_xor.default", logical(Op::Xor)},
      {"lt.Tensor lt.Scalar", comparison(Op::Lt)},
      {"maximum.default", of_two(either(Op::Max, Op::Or))},
      {"minimum.default", of_two(either(Op::Min, Op::And))},
      {"mul.Tensor mul.Scalar", of_two(either(Op::Mul, Op::And))},
      {"ne.Tensor ne.Scalar", comparison(Op::Ne)},
      {"neg.default", of_one(Op::Neg)},
      {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", raise_to_power},
      {"prims::fma.default",
       at_each_point([](At x) { return multiply_add(x["a"], x["b"], x["c"]); })},
      {"reciprocal.default", of_one([](Of x) { return 1.0 / x; })},
      {"relu.default", of_one(relu)},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
       checking_divisors(of_two(floor_remainder))},
      {"round.default", rounding(Op::Round)},
      {"rsqrt.default", of_one([](Of x) { return 1.0 / square_root(x); })},
      {"sigmoid.default", of_one(Op::Sigmoid)},
      {"sign.default", of_one(sign_or_zero)},
      {"signbit.default", at_each_point([](At x) {
         const Expr value = cast(kFloat64, x.as_given("self"));
         return lt(reinterpret(kInt64, value), 0);
       })},
      {"silu.default", of_one([](Of x) { return x * sigmoid(x); })},
      {"sin.default", of_one(Op::Sin)},
      {"sinh.default", of_one(hyperbolic_sine)},
      {"sqrt.default", of_one(Op::Sqrt)},
      {"sub.Tensor sub.Scalar", at_each_point([](At x) { return x["self"] - scaled_other(x); })},
      {"tan.default", of_one(tangent)},
      {"tanh.default", of_one(Op::Tanh)},
      {"trunc.default", rounding(Op::Trunc)},
      {"where.self",
       at_each_point([](At x) { return select(x.truth("condition"), x["self"], x["other"]); })},
  };
}

}  // namespace tw::fx

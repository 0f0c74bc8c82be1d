#include "script/intrinsics.h"

#include <cmath>
#include <functional>
#include <numbers>

#include "ir/formulas.h"
#include "support/error.h"

namespace tw::script {
namespace {

using Args = std::vector<Typed>;

struct Composite {
  size_t arity;
  std::function<Typed(const Args&)> build;
};

Expr infinity(const Expr& like) { return make_const(Scalar::highest(like.type())); }

Expr as_float(const Typed& x) {
  return cast(x.declared.is_float() ? x.declared : kFloat32, x.expr);
}

/// A formula on a narrow float is evaluated in float32, so that it rounds once.
Composite on_float(Expr (*f)(const Expr&)) {
  return {1, [f](const Args& args) {
            const Expr x = as_float(args[0]);
            const Expr result = f(x.type().is_narrow_float() ? cast(kFloat32, x) : x);
            return typed(result.type().is_bool() ? result : cast(x.type(), result));
          }};
}

Composite on_floats(Expr (*f)(const Expr&, const Expr&)) {
  return {2, [f](const Args& args) {
            const DType type = common_type(args).is_float() ? common_type(args) : kFloat32;
            const auto operand = [&](size_t at) {
              return cast(type.is_narrow_float() ? kFloat32 : type, args[at].expr);
            };
            return typed(cast(type, f(operand(0), operand(1))));
          }};
}

Composite like_operator(std::string_view symbol, size_t arity) {
  return {arity, [symbol](const Args& args) { return apply_operator(symbol, args); }};
}

double exponent_bias(const Expr& x) { return x.type() == kFloat64 ? 1023 : 127; }

/// 2 to a whole power that gives a normal number.
Expr exact_power_of_two(const Expr& whole) {
  const DType type = whole.type();
  const Expr exponent = cast({TypeKind::UInt, type.bits}, whole + exponent_bias(whole));
  return reinterpret(type, make_adapted(Op::ShiftLeft, {exponent, type == kFloat64 ? 52 : 23}));
}

Expr exp2_of(const Expr& x) {
  const Expr whole = clamp(make_op(Op::Round, {x}), 1 - exponent_bias(x), exponent_bias(x));
  return exponential((x - whole) * std::numbers::ln2) * exact_power_of_two(whole);
}

/// The second factor makes up for what rounding the exponent has lost.
Expr exp10_of(const Expr& unbounded) {
  const Expr x = clamp(unbounded, -400, 400);
  const Expr ln10 = make_const(x.type(), std::numbers::ln10);
  const Expr rounded = x * ln10;
  const double ln10_rest = std::numbers::ln10 - ln10->scalar().real();
  return exponential(rounded) * (multiply_add(x, ln10, -rounded) + x * ln10_rest + 1.0);
}

/// Exact on powers of two, so that its floor and ceiling are right.
Expr log2_of(const Expr& x) {
  const Expr estimate = logarithm(x) * std::numbers::log2e;
  const Expr whole = make_op(Op::Round, {estimate});
  return select(eq(exact_power_of_two(whole), x), whole, estimate);
}

Typed ceildiv(const Args& args) {
  const Typed bump = apply_operator("-", {args[1], bare_number(1)});
  return apply_operator("//", {apply_operator("+", {args[0], bump}), args[1]});
}

/// On floats this is the math function itself, so that it prints back. `**` multiplies out small
/// powers.
Typed pow_of(const Args& args) {
  return args[0].declared.is_float() && !args[0].bare ? operate(Op::Pow, args)
                                                      : apply_operator("**", args);
}

const std::map<std::string_view, Composite>& composites() {
  using X = const Expr&;
  static const std::map<std::string_view, Composite> table = {
      {"if_then_else", {3, [](const Args& args) { return choose(args[0], args[1], args[2]); }}},
      {"likely", {1, [](const Args& args) { return args[0]; }}},
      {"ceildiv", {2, ceildiv}},
      {"GT", like_operator(">", 2)},
      {"GE", like_operator(">=", 2)},
      {"Not", like_operator("not", 1)},
      {"all", like_operator("and", 2)},
      {"any", like_operator("or", 2)},
      {"pow", {2, pow_of}},
      {"rsqrt", on_float([](X x) { return 1.0 / make_op(Op::Sqrt, {x}); })},
      {"isnan", on_float([](X x) { return ne(x, x); })},
      {"isinf", on_float([](X x) { return eq(absolute(x), infinity(x)); })},
      {"isfinite", on_float([](X x) { return lt(absolute(x), infinity(x)); })},
      {"exp2", on_float(exp2_of)},
      {"log2", on_float(log2_of)},
      {"exp10", on_float(exp10_of)},
      {"log10", on_float([](X x) { return logarithm(x) / std::numbers::ln10; })},
      {"sign",
       {1,
        [](const Args& args) {
          return Typed{sign_of(args[0].expr), args[0].declared, args[0].bare};
        }}},
      {"tan", on_float(tangent)},
      {"asin", on_float(arcsine)},
      {"acos", on_float(arccosine)},
      {"sinh", on_float(hyperbolic_sine)},
      {"cosh", on_float(hyperbolic_cosine)},
      {"asinh", on_float(inverse_hyperbolic_sine)},
      {"acosh", on_float(inverse_hyperbolic_cosine)},
      {"atanh", on_float(inverse_hyperbolic_tangent)},
      {"atan2", on_floats(angle_of)},
      {"hypot", on_floats(hypotenuse)},
      {"copysign", on_floats(copy_sign)},
  };
  return table;
}

}  // namespace

bool is_intrinsic(std::string_view name) { return find_op(name) || composites().contains(name); }

Typed call_intrinsic(std::string_view name, const Args& args) {
  constexpr size_t kMostOperands = 16;
  const bool chains = name == "min" || name == "max" || name == "all" || name == "any";
  if (chains && args.size() > 2 && args.size() <= kMostOperands) {
    return call_intrinsic(name,
                          {call_intrinsic(name, slice(args, 0, args.size() - 1)), args.back()});
  }
  if (!composites().contains(name)) return operate(find_op(name).value(), args);
  const Composite& composite = composites().at(name);
  if (args.size() != composite.arity) {
    fail("expected {} operands for '{}', but found {}", composite.arity, name, args.size());
  }
  return composite.build(args);
}

}  // namespace tw::script

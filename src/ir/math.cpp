#include "ir/math.h"

#include <mutex>

#include "ir/math_builder.h"
#include "support/error.h"

namespace tw {
namespace math {

Expr Steps::let(const Expr& value) {
  if (value.op() == Op::Var || value.op() == Op::Const) return value;
  steps_.emplace_back(make_value_var("t", value.type()), value);
  return steps_.back().first;
}

Pair Steps::sum(const Expr& a, const Expr& b) {
  const Expr x = let(a);
  const Expr y = let(b);
  const Expr high = let(x + y);
  const Expr part = let(high - x);
  return {high, let((x - (high - part)) + (y - part))};
}

Pair Steps::product(const Expr& a, const Expr& b) {
  const Expr x = let(a);
  const Expr y = let(b);
  const Expr high = let(x * y);
  return {high, let(multiply_add(x, y, -high))};
}

Expr with_sign_of(const Expr& x, const Expr& positive) {
  return float_of(bits_of(positive) | (bits_of(x) & bits_of(make_const(x.type(), -0.0))));
}

Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = make_const(x.type(), coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = multiply_add(sum, x, coefficients[i]);
  return sum;
}

std::vector<double> inverse_factorials(int first, int step, double sign, int count) {
  std::vector<double> terms;
  double factorial = 1;
  for (int n = 0; std::ssize(terms) < count; factorial *= ++n) {
    if (n < first || (n - first) % step != 0) continue;
    terms.push_back((terms.size() % 2 == 0 ? 1 : sign) / factorial);
  }
  return terms;
}

std::vector<double> inverse_odd_numbers(int first, double sign, int count) {
  std::vector<double> terms(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) terms[i] = (i % 2 == 0 ? 1 : sign) / (first + 2 * i);
  return terms;
}

}  // namespace math

namespace {

Expr define(math::Steps& steps, Op op, const Exprs& x) {
  switch (op) {
    case Op::Exp: return math::exp(steps, x[0]);
    case Op::Expm1: return math::expm1(steps, x[0]);
    case Op::Log: return math::log(steps, x[0]);
    case Op::Log1p: return math::log1p(steps, x[0]);
    case Op::Sigmoid: return math::sigmoid(steps, x[0]);
    case Op::Tanh: return math::tanh(steps, x[0]);
    case Op::Erf: return math::erf(steps, x[0]);
    case Op::Sin: return math::sin(steps, x[0]);
    case Op::Cos: return math::cos(steps, x[0]);
    case Op::Atan: return math::atan(steps, x[0]);
    case Op::Pow: return math::pow(steps, x[0], x[1]);
    case Op::Fmod: return math::fmod(steps, x[0], x[1]);
    case Op::DotBytes:
    case Op::DotSmallBytes:
    case Op::DotSignedBytes:
    case Op::DotShorts: return math::dot(op, x[0], x[1], x[2]);
    case Op::JoinBytes:
    case Op::JoinShorts: return math::join(x);
    case Op::SpreadBytes: return math::spread_bytes(x[0]);
    case Op::LookUpBytes: return math::look_up_bytes(steps, x[0], slice(x, 1));
    default: throw InternalError("not a math function");
  }
}

/// A function of a narrow float is the float32 one, rounded.
Routine build(Op op, DType type) {
  math::Steps steps;
  std::vector<Var> params(static_cast<size_t>(info(op).arity));
  for (Var& param : params) param = make_value_var("x", type);
  const DType working = type.is_narrow_float() ? kFloat32 : type;
  const Expr result =
      define(steps, op, map(params, [&](const Var& x) { return steps.let(cast(working, x)); }));
  return {params, std::move(steps).finish(), cast(type, result)};
}

Routine build_cast(DType from, DType to) {
  math::Steps steps;
  const Var x = make_value_var("x", from);
  const Expr result = from == kFloat32 ? math::encode(steps, x, to) : math::decode(steps, x);
  return {{x}, std::move(steps).finish(), result};
}

const Routine& cached(Op op, DType from, DType to) {
  static std::mutex mutex;
  static std::map<std::tuple<Op, TypeKind, int, TypeKind>, Routine> routines;
  const std::scoped_lock lock(mutex);
  const std::tuple key(op, from.kind, from.bits, to.kind);
  if (!routines.contains(key))
    routines.emplace(key, op == Op::Cast ? build_cast(from, to) : build(op, from));
  return routines.at(key);
}

}  // namespace

const Routine& math_routine(Op op, DType type) { return cached(op, type, type); }
const Routine& cast_routine(DType from, DType to) { return cached(Op::Cast, from, to); }

}  // namespace tw

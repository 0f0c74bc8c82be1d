#include "codegen/source/formulas.h"

#include <numbers>

#include "codegen/source/dialect.h"
#include "support/error.h"

namespace tw {
namespace {

Expr horner(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = make_const(x.type(), coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = coefficients[i] + x * sum;
  return sum;
}

class Builder {
 public:
  Builder(Op op, DType type) : type_(type) {
    routine_.params = {make_value_var("a", type)};
    if (info(op).arity > 1) routine_.params.push_back(make_value_var("b", type));
    routine_.result = type.is_float() ? on_floats(op) : on_integers(op);
  }

  const Routine& routine() const { return routine_; }

 private:
  Expr let(const char* name, const Expr& value) {
    return routine_.steps.emplace_back(make_value_var(name, value.type()), value).first;
  }

  /// Near zero each is a Taylor series, where the plain formula would cancel.
  Expr on_floats(Op op) {
    const Expr a = routine_.params.front();
    const Expr b = routine_.params.back();
    const auto exp = [](const Expr& x) { return make_op(Op::Exp, {x}); };
    const Expr size = make_op(Op::Abs, {a});
    switch (op) {
      case Op::Min: return select(lt(b, a) | ne(b, b), b, a);
      case Op::Max: return select(lt(a, b) | ne(b, b), b, a);
      case Op::Div: return rounded_quotient(a, b);
      case Op::Exp: return exponential(a);
      case Op::Tanh: {
        const Expr e = let("e", make_op(Op::Expm1, {2.0 * select(lt(10.0, size), 10.0, size)}));
        return select(lt(a, 0.0), -e, e) / (e + 2.0);
      }
      case Op::Sigmoid: return 1.0 / (1.0 + exp(-a));
      case Op::Expm1: {
        const Expr series =
            let("series",
                a * horner(a, {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040}));
        return select(lt(size, 0.35), series, exp(a) - 1.0);
      }
      case Op::Log1p: {
        const Expr s = let("s", a / (2.0 + a));
        const Expr series =
            let("series", s * horner(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9}));
        return select(lt(size, 0.3), series, make_op(Op::Log, {1.0 + a}));
      }
      case Op::Erf: {
        const Expr series =
            let("series",
                a * (2 * std::numbers::inv_sqrtpi) *
                    horner(a * a, {1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320}));
        // Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
        const Expr t = let("t", 1.0 / (1.0 + 0.3275911 * size));
        const Expr tail =
            let("tail",
                t * horner(t, {0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429}) *
                    exp(-a * a));
        return select(lt(size, 0.5), series, select(lt(a, 0.0), tail - 1.0, 1.0 - tail));
      }
      default: throw InternalError("no formula on floats");
    }
  }

  /// The CPU's routine rounds by adding a large number, which a compiler that regroups would undo.
  Expr exponential(const Expr& a) {
    const Expr x = let("x", select(lt(a, -104.0), -104.0, select(lt(89.0, a), 89.0, a)));
    const Expr n = let("n", make_op(Op::Round, {x * std::numbers::log2e}));
    constexpr double kLn2High = 0x1.62e4p-1;
    const Expr r =
        let("r", multiply_add(n, kLn2High - std::numbers::ln2, multiply_add(n, -kLn2High, x)));
    const Expr half = let("first", make_adapted(Op::ShiftRight, {cast(kInt32, n), 1}));
    const auto power = [](const Expr& exponent) {
      return reinterpret(kFloat32, make_adapted(Op::ShiftLeft, {exponent + 127, 23}));
    };
    return horner(r, {1, 1, 0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592}) *
           power(half) * power(cast(kInt32, n) - half);
  }

  /// The language's quotient may be some units off, and Floor(41 / 41) then 0. This one finds the
  /// first 25 bits of the mantissas' quotient: it guesses them, and mends the guess by its
  /// remainder, which is small enough to survive wrapping. A 26th bit is not needed, since no
  /// quotient is a tie.
  Expr rounded_quotient(const Expr& a, const Expr& b) {
    const auto left = [](const Expr& x, int by) { return make_adapted(Op::ShiftLeft, {x, by}); };
    const auto right = [](const Expr& x, int by) { return make_adapted(Op::ShiftRight, {x, by}); };
    const auto real = [](const Expr& x) { return cast(kFloat32, x); };
    const auto is_normal = [](const Expr& exponent) { return lt(exponent - 1, 254); };
    const Expr p = let("p", reinterpret(kUInt32, a));
    const Expr q = let("q", reinterpret(kUInt32, b));
    const Expr divisor = let("divisor", (q & 0x7fffff) | 0x800000);
    const Expr is_less = let("is_less", cast(kUInt32, lt(p & 0x7fffff, q & 0x7fffff)));
    const Expr dividend =
        let("dividend", make_op(Op::ShiftLeft, {(p & 0x7fffff) | 0x800000, is_less}));
    const Expr guess = let("guess", cast(kUInt32, real(dividend) / real(divisor) * 0x1p24) - 32);
    const Expr rest = let("rest", left(dividend, 24) - guess * divisor);
    const Expr step = let("steps", cast(kUInt32, real(rest) / real(divisor) - 0.5));
    const Expr bits = guess + step + cast(kUInt32, le(divisor, rest - step * divisor));
    const Expr above = let("above", right(p, 23) & 255);
    const Expr below = let("below", right(q, 23) & 255);
    const Expr exponent = let("exponent", above + 127 - below - is_less);
    const Expr sign = left(right(make_op(Op::Xor, {p, q}), 31), 31);
    return select(is_normal(above) & is_normal(below) & is_normal(exponent),
                  reinterpret(kFloat32, (left(exponent - 1, 23) + right(bits + 1, 1)) | sign),
                  a / b);
  }

  Expr on_integers(Op op) {
    const Expr a = routine_.params.front();
    const Expr b = routine_.params.back();
    const DType bits{TypeKind::UInt, type_.bits};
    const Expr zero = make_const(type_, 0);
    const Expr is_in_range = type_.is_signed() ? le(0, b) & lt(b, type_.bits) : lt(b, type_.bits);
    switch (op) {
      case Op::Add:
      case Op::Sub:
      case Op::Mul: return cast(type_, make_op(op, {cast(bits, a), cast(bits, b)}));
      case Op::Min: return select(lt(a, b), a, b);
      case Op::Max: return select(lt(a, b), b, a);
      case Op::Abs: return type_.is_signed() ? select(lt(a, 0), zero - a, a) : a;
      case Op::ShiftLeft: return select(is_in_range, make_op(op, {a, b}), zero);
      case Op::ShiftRight:
        return select(is_in_range, make_op(op, {a, b}),
                      type_.is_signed() ? select(lt(a, 0), zero - 1, zero) : zero);
      case Op::TruncDiv: return quotient(a, b);
      case Op::TruncMod: return a - let("quotient", quotient(a, b)) * b;
      case Op::FloorDiv: return rounded_down(a, b);
      case Op::FloorMod: return a - let("quotient", rounded_down(a, b)) * b;
      default: throw InternalError("no formula on integers");
    }
  }

  Expr quotient(const Expr& a, const Expr& b) const {
    const Expr plain = make_op(Op::TruncDiv, {a, b});
    return select(eq(b, 0), 0, type_.is_signed() ? select(eq(b, -1), 0 - a, plain) : plain);
  }

  Expr rounded_down(const Expr& a, const Expr& b) {
    if (!type_.is_signed()) return quotient(a, b);
    const Expr cut = let("cut", quotient(a, b));
    return select(ne(b, 0) & ne(cut * b, a) & ne(lt(a, 0), lt(b, 0)), cut - 1, cut);
  }

  DType type_;
  Routine routine_;
};

}  // namespace

Routine formula_for(Op op, DType type) {
  return op > Op::Fmod || op == Op::Log || op == Op::Atan ? math_routine(op, type)
                                                          : Builder(op, type).routine();
}

Routine nan_test() {
  const Var a = make_value_var("a", kFloat32);
  const Expr infinity = make_const(Scalar::highest(kFloat32));
  return {{a}, {}, lt(reinterpret(kInt32, infinity), reinterpret(kInt32, a) & INT32_MAX)};
}

Routine to_bfloat_bits() {
  const Var a = make_value_var("a", kFloat32);
  const auto high = [](const Expr& bits) { return make_adapted(Op::ShiftRight, {bits, 16}); };
  const Expr bits = reinterpret(kUInt32, a);
  return {{a}, {}, cast(kInt32, select(ne(a, a), 0x7fc0, high(bits + 0x7fff + (high(bits) & 1))))};
}

Routine from_bfloat_bits() {
  const Var a = make_value_var("a", kInt32);
  return {{a}, {}, reinterpret(kFloat32, make_adapted(Op::ShiftLeft, {cast(kUInt32, a), 16}))};
}

Routine saturating_cast(DType from, DType to) {
  const Var a = make_value_var("a", from);
  const auto limit = [&](const Scalar& value) { return make_const(value.cast(from)); };
  const auto result = [&](const Scalar& value) { return make_const(value.cast(held_type(to))); };
  const Scalar low = Scalar::lowest(to);
  const Scalar high = Scalar::highest(to);
  return {{a},
          {},
          select(ne(a, a), make_const(held_type(to), 0),
                 select(le(a, limit(low)), result(low),
                        select(le(limit(high), a), result(high), cast(held_type(to), a))))};
}

}  // namespace tw

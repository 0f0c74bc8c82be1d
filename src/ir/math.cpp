#include "ir/math.h"

#include <cmath>
#include <numbers>

#include "support/error.h"

// The coefficients are minimax fits on the intervals named beside them.

namespace tw {
namespace {

constexpr int kFractionBits = 23;
/// Adding this leaves a float's nearest whole number in its low bits.
constexpr double kRoundingShift = 0x1.8p23;
/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e4p-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High;

Expr bits_of(const Expr& x) { return reinterpret(kInt32, x); }
Expr shift_left(const Expr& x, int count) { return make_adapted(Op::ShiftLeft, {x, count}); }
Expr shift_right(const Expr& x, int count) { return make_adapted(Op::ShiftRight, {x, count}); }
Expr power_of_two(const Expr& n) {
  return reinterpret(kFloat32, shift_left(n + 127, kFractionBits));
}

Expr with_sign_of(const Expr& x, const Expr& magnitude) {
  return reinterpret(kFloat32, bits_of(magnitude) | (bits_of(x) & INT32_MIN));
}

/// Horner's rule, with the constant term first.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients) {
  Expr sum = make_const(x.type(), coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = multiply_add(sum, x, coefficients[i]);
  return sum;
}

class Builder {
 public:
  using Function = Expr (Builder::*)(const Expr&);

  /// A float16 function is the float32 one, rounded.
  static Routine build(Function function, DType type) {
    Builder builder;
    const Var x = make_value_var("x", type);
    const Expr result = (builder.*function)(builder.let(cast(kFloat32, x)));
    return {{x}, std::move(builder.steps_), cast(type, result)};
  }

  Expr exp(const Expr& x) {
    const Scaled e = reduced_exp(let(minimum(x, 89.0)));
    // Scaling in two halves reaches subnormals and infinity with one rounding.
    const Expr half = let(shift_right(e.exponent, 1));
    const Expr scaled = e.mantissa * power_of_two(half) * power_of_two(e.exponent - half);
    return select(lt(x, -104.0), 0.0, scaled);
  }

  Expr log(const Expr& x) {
    constexpr int kSqrtHalfBits = 0x3F3504F3;
    const Expr subnormal = let(lt(x, 0x1p-126));
    const Expr bits = let(bits_of(select(subnormal, x * 0x1p23, x)));
    const Expr exponent = let(shift_right(bits - kSqrtHalfBits, kFractionBits));
    const Expr n = let(cast(kFloat32, select(subnormal, exponent - kFractionBits, exponent)));
    const Expr f = let(reinterpret(kFloat32, bits - shift_left(exponent, kFractionBits)) - 1.0);
    // (log(1 + f) - f) / f^2 on [-0.293, 0.415].
    const Expr tail = polynomial(f, {-0.5, 0.333333313, -0.250008225, 0.200012207, -0.166233271,
                                     0.142018825, -0.131606355, 0.127608553, -0.0763227195});
    const Expr finite = multiply_add(n, kLn2High, multiply_add(f * f, tail, n * kLn2Low) + f);
    const Expr outside = select(eq(x, 0.0), make_const(kFloat32, -INFINITY), NAN);
    return select(lt(0.0, x), select(eq(x, INFINITY), x, finite), outside);
  }

  Expr tanh(const Expr& x) {
    const Expr a = let(make_op(Op::Abs, {x}));
    const Expr square = let(a * a);
    // (tanh(a) / a - 1) / a^2 on [0, 0.6].
    const Expr tail =
        polynomial(square, {-0.333332986, 0.133319587, -0.0537866838, 0.020805385, -0.00590586802});
    const Scaled e = reduced_exp(let(minimum(a, 10.0) * 2.0));
    const Expr far = 1.0 - 2.0 / multiply_add(e.mantissa, power_of_two(e.exponent), 1.0);
    return with_sign_of(x, select(lt(a, 0.6), multiply_add(a * square, tail, a), far));
  }

  Expr erf(const Expr& x) {
    const Expr a = let(make_op(Op::Abs, {x}));
    // erf(a) / a - 1 on [0, 1].
    const Expr tail = polynomial(let(a * a), {0.128379166, -0.37612626, 0.112836003, -0.0268544443,
                                              0.00518953567, -0.000802084222, 7.88912294e-05});
    // log2(erfc(a)) on [1, 4], in powers of a - 1.
    const Expr power =
        let(polynomial(let(minimum(a, 4.0) - 1.0),
                       {-2.66841674, -3.80722499, -1.2163527, -0.0599325337, 0.0144280521,
                        -0.00283610378, 0.000386840256, -2.60389079e-05}));
    const Expr shifted = let(power + kRoundingShift);
    const Expr rest = let((power - (shifted - kRoundingShift)) * std::numbers::ln2);
    const Expr far = multiply_add(-exp_near_zero(rest), power_of_two(bits_of(shifted)), 1.0);
    return with_sign_of(x, select(lt(a, 1.0), multiply_add(a, tail, a), far));
  }

 private:
  /// mantissa * 2^exponent
  struct Scaled {
    Expr mantissa;
    Expr exponent;
  };

  Expr let(const Expr& value) {
    if (value.op() == Op::Var) return value;
    steps_.emplace_back(make_value_var("t", value.type()), value);
    return steps_.back().first;
  }

  /// On [-0.347, 0.347].
  static Expr exp_near_zero(const Expr& r) {
    return polynomial(
        r, {1.0, 1.0, 0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592});
  }

  Scaled reduced_exp(const Expr& x) {
    const Expr shifted = let(multiply_add(x, std::numbers::log2e, kRoundingShift));
    const Expr n = let(shifted - kRoundingShift);
    const Expr r = let(multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, x)));
    return {let(exp_near_zero(r)),
            let(bits_of(shifted) - bits_of(make_const(kFloat32, kRoundingShift)))};
  }

  std::vector<std::pair<Var, Expr>> steps_;
};

}  // namespace

const Routine& math_routine(Op op, DType type) {
  static const auto routines = [] {
    const std::map<Op, Builder::Function> functions = {{Op::Exp, &Builder::exp},
                                                       {Op::Log, &Builder::log},
                                                       {Op::Tanh, &Builder::tanh},
                                                       {Op::Erf, &Builder::erf}};
    std::map<std::pair<Op, int>, Routine> all;
    for (const auto& [name, function] : functions) {
      for (const DType each : {kFloat16, kFloat32}) {
        all[{name, each.bits}] = Builder::build(function, each);
      }
    }
    return all;
  }();
  const auto found = routines.find({op, type.bits});
  if (found == routines.end()) fail("'{}' is not available for {}", info(op).name, type.name());
  return found->second;
}

}  // namespace tw

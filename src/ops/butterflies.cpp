#include "ops/butterflies.h"

#include <numbers>

#include "ir/interpreter.h"
#include "support/algorithm.h"

namespace tw {
namespace {

Complex constant_root(DType type, size_t step, size_t steps) {
  const Complex root = unit_root(type, step % steps, steps);
  return {make_const(evaluate(root.re)), make_const(evaluate(root.im))};
}

/// a - i b and a + i b
std::pair<Complex, Complex> quarter_turns(const Complex& a, const Complex& b) {
  return {{a.re + b.im, a.im - b.re}, {a.re - b.im, a.im + b.re}};
}

std::vector<Complex> even_butterfly(const std::vector<Complex>& x) {
  const size_t half = x.size() / 2;
  std::array<std::vector<Complex>, 2> halves;
  for (size_t i = 0; i < x.size(); ++i) halves[i % 2].push_back(x[i]);
  const std::vector<Complex> even = butterfly(halves[0]);
  const std::vector<Complex> odd = butterfly(halves[1]);
  std::vector<Complex> y(x.size());
  for (size_t k = 0; k < half; ++k) {
    const Complex turned = k == 0 ? odd[k] : odd[k] * constant_root(x[0].re.type(), k, x.size());
    std::tie(y[k], y[k + half]) = 2 * k == half ? quarter_turns(even[k], odd[k])
                                                : std::pair(even[k] + turned, even[k] - turned);
  }
  return y;
}

/// Inputs j and n - j meet the same cosine and opposite sines, and so do the outputs.
std::vector<Complex> odd_butterfly(const std::vector<Complex>& x) {
  const size_t n = x.size();
  const auto add_scaled = [](const Complex& sum, const Complex& term, const Expr& factor) {
    return sum.re ? Complex{multiply_add(term.re, factor, sum.re),
                            multiply_add(term.im, factor, sum.im)}
                  : term * factor;
  };
  std::vector<Complex> y(n, x[0]);
  for (size_t k = 1; 2 * k < n; ++k) {
    y[0] = y[0] + (x[k] + x[n - k]);
    Complex cosines = x[0];
    Complex sines;
    for (size_t j = 1; 2 * j < n; ++j) {
      const Complex root = constant_root(x[0].re.type(), j * k, n);
      cosines = add_scaled(cosines, x[j] + x[n - j], root.re);
      sines = add_scaled(sines, x[j] - x[n - j], root.im);
    }
    std::tie(y[n - k], y[k]) = quarter_turns(cosines, sines);
  }
  return y;
}

}  // namespace

Complex unit_root(DType type, const Expr& step, const Expr& steps) {
  const Expr angle = cast(kFloat64, step) / cast(kFloat64, steps) * (-2 * std::numbers::pi);
  // The zeros are made exact, so that a bin that must be real is.
  const Expr zero = make_const(type, 0);
  return {select(eq(step * 4 % (steps * 2), steps), zero, cast(type, make_op(Op::Cos, {angle}))),
          select(eq(step * 2 % steps, 0), zero, cast(type, make_op(Op::Sin, {angle})))};
}

std::vector<Complex> butterfly(const std::vector<Complex>& x) {
  return x.size() % 2 == 0 ? even_butterfly(x) : odd_butterfly(x);
}

}  // namespace tw

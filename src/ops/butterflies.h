#pragma once

// Complex arithmetic on expressions, and the short transforms that long ones are made of.

#include "ir/expr.h"

namespace tw {

struct Complex {
  Expr re;
  Expr im;

  Complex conjugate() const { return {re, -im}; }
  /// Swapping the parts before and after a transform reverses its direction.
  Complex swapped() const { return {im, re}; }
};

inline Complex operator+(const Complex& a, const Complex& b) { return {a.re + b.re, a.im + b.im}; }
inline Complex operator-(const Complex& a, const Complex& b) { return {a.re - b.re, a.im - b.im}; }
inline Complex operator*(const Complex& a, const Expr& b) { return {a.re * b, a.im * b}; }
inline Complex operator*(const Complex& a, const Complex& b) {
  return {multiply_add(a.re, b.re, -(a.im * b.im)), multiply_add(a.re, b.im, a.im * b.re)};
}
inline Complex select(const Expr& condition, const Complex& a, const Complex& b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

/// exp(-2 pi i `step` / `steps`), worked out in float64 and rounded to `type`.
Complex unit_root(DType type, const Expr& step, const Expr& steps);

/// The discrete Fourier transform of a few values, as formulas that share their terms.
std::vector<Complex> butterfly(const std::vector<Complex>& x);

}  // namespace tw

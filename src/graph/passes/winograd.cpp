#include "graph/passes/winograd.h"

#include <cmath>
#include <numbers>

namespace tw {
namespace {

bool is_near(double a, double b) { return std::fabs(a - b) < 1e-9; }

/// `sum + weight * term`, where a null sum is an empty one.
Expr add_scaled(const Expr& sum, double weight, const Expr& term) {
  if (is_near(weight, 0)) return sum;
  if (!sum) return is_near(weight, 1) ? term : term * weight;
  if (is_near(std::fabs(weight), 1)) return weight > 0 ? sum + term : sum - term;
  return term.type().is_float() ? multiply_add(term, weight, sum) : sum + term * weight;
}

}  // namespace

// ±1/√2 and ±√2 keep the matrices' entries near 1, and so round better than ±1 and ±2.
Winograd::Winograd(int outputs, int stride, bool is_whole) : outputs_(outputs), stride_(stride) {
  if (stride == 1) points_ = {0};
  std::vector pairs = {1.0};
  if (outputs == 4)
    pairs = is_whole ? std::vector{1.0, 2.0}
                     : std::vector{1 / std::numbers::sqrt2, std::numbers::sqrt2};
  if (is_whole) scale_ = outputs == 2 ? 2 : 24 / stride;
  if (scale_ == 24) last_scale_ = 4;
  for (const double p : pairs) {
    points_.insert(points_.end(), {p, -p});
  }
}

std::vector<double> Winograd::vanishing_polynomial(size_t skipped) const {
  std::vector<double> coefficients = {1};
  for (size_t i = 0; i < points_.size(); ++i) {
    if (i == skipped) continue;
    coefficients.insert(coefficients.begin(), 0);
    for (size_t k = 0; k + 1 < coefficients.size(); ++k)
      coefficients[k] -= points_[i] * coefficients[k + 1];
  }
  return coefficients;
}

Exprs Winograd::transform_input(const Exprs& inputs) const {
  Exprs formulas;
  for (size_t row = 0; row <= points_.size(); ++row) {
    // The rows of p and -p differ only in the sign between their even and odd terms. Summing each
    // half with a leading 1 makes those halves common subexpressions.
    const std::vector<double> coefficients = vanishing_polynomial(row);
    Expr formula;
    for (const size_t top : {coefficients.size() - 1, coefficients.size() - 2}) {
      if (is_near(coefficients[top], 0)) continue;
      Expr half;
      for (size_t k = top; k <= top; k -= 2)
        half = add_scaled(half, coefficients[k] / coefficients[top],
                          inputs[k * static_cast<size_t>(stride_)]);
      formula = add_scaled(formula, coefficients[top], half);
    }
    formulas.push_back(formula);
  }
  for (size_t odd = 1; formulas.size() < inputs.size(); odd += 2) formulas.push_back(inputs[odd]);
  return formulas;
}

Exprs Winograd::transform_output(const Exprs& products) const {
  Exprs formulas;
  for (int row = 0; row < outputs_; ++row) {
    Expr formula = row == 0 ? products.front() : Expr();
    if (stride_ == 2) formula = products[points_.size() + 1 + static_cast<size_t>(row)];
    if (row == outputs_ - 1) formula = add_scaled(formula, last_scale_, products[points_.size()]);
    for (size_t i = points_.size() % 2; i < points_.size(); i += 2) {
      const Expr pair =
          row % 2 == 0 ? products[i] + products[i + 1] : products[i] - products[i + 1];
      formula = add_scaled(formula, std::pow(points_[i], row), pair);
    }
    formulas.push_back(formula);
  }
  return formulas;
}

Exprs Winograd::transform_filter(const std::function<Expr(int)>& tap) const {
  Exprs weights(static_cast<size_t>(products()));
  for (int product = 0; product < products(); ++product) {
    for (int at = 0; at < 3; ++at)
      weights[product] = add_scaled(weights[product], filter_weight(product, at), tap(at));
  }
  return weights;
}

double Winograd::filter_weight(int product, int tap) const {
  const auto row = static_cast<size_t>(product);
  if (row >= points_.size())
    return tap == (row == points_.size() ? 2 : 1) ? static_cast<double>(scale_) / last_scale_ : 0;
  if (tap % stride_ != 0) return 0;
  const int power = tap / stride_;
  double weight = scale_ * std::pow(points_[row], power);
  for (const double other : points_) weight /= other == points_[row] ? 1 : points_[row] - other;
  return weight;
}

}  // namespace tw

#pragma once

#include <algorithm>
#include <cstdint>

namespace tw {

/// Constant limits of an index, both inclusive. ±kUnbounded stands for no limit.
struct Bounds {
  static constexpr std::int64_t kUnbounded = INT64_MAX;

  std::int64_t low = -kUnbounded;
  std::int64_t high = kUnbounded;

  static Bounds exactly(std::int64_t value) { return widened(value, value); }
  bool has_low() const { return low != -kUnbounded; }
  bool has_high() const { return high != kUnbounded; }
  bool is_finite() const { return has_low() && has_high(); }
  Bounds intersect(const Bounds& other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }

  friend Bounds operator+(const Bounds& a, const Bounds& b) {
    return widened(a.wide_low() + b.wide_low(), a.wide_high() + b.wide_high());
  }

  friend Bounds operator*(const Bounds& a, const Bounds& b) {
    const auto [least, most] = std::minmax(
        {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
    return widened(least, most);
  }

 private:
  __extension__ using Wide = __int128;

  Wide wide_low() const { return has_low() ? low : Wide{low} * 4; }
  Wide wide_high() const { return has_high() ? high : Wide{high} * 4; }

  static Bounds widened(Wide low, Wide high) {
    return {static_cast<std::int64_t>(std::clamp<Wide>(low, -kUnbounded, kUnbounded - 1)),
            static_cast<std::int64_t>(std::clamp<Wide>(high, 1 - kUnbounded, kUnbounded))};
  }
};

}  // namespace tw

// A number counts in units of its last decimal, so a range is one of whole numbers. Those with
// equally many digits are matched digit by digit: 137 to 452 is
//
//   1 and then 37 to 99,   2 or 3 and then 00 to 99,   or 4 and then 00 to 52.
//
// After the point a number may end early, if zeros would keep it in the range.

#include "llm/text/grammar/numbers.h"

#include <fmt/format.h>

namespace tw::llm {
namespace {

using Units = __int128;

constexpr int kMostWholeDigits = 15;

Units power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

Pattern digits_from(char first, char last) {
  return one_of(first <= last ? CharacterSet(std::u32string{static_cast<char32_t>(first),
                                                            static_cast<char32_t>(last)})
                              : CharacterSet());
}

/// The two have equally many digits, of which the last `decimals` follow the point.
Pattern digits_between(std::string_view low, std::string_view high, size_t decimals) {
  if (low.empty()) return in_turn({});
  const auto is_all = [](std::string_view digits, char digit) {
    return digits.find_first_not_of(digit) == std::string_view::npos;
  };
  const std::string zeros(low.size() - 1, '0');
  const std::string nines(low.size() - 1, '9');
  const auto step = [&](char first, char last, std::string_view from, std::string_view to) {
    return in_turn({digits_from(first, last), digits_between(from, to, decimals)});
  };
  Pattern rest;
  if (low[0] == high[0] || (is_all(low.substr(1), '0') && is_all(high.substr(1), '9'))) {
    rest = step(low[0], high[0], low.substr(1), high.substr(1));
  } else {
    rest =
        any_of({step(low[0], low[0], low.substr(1), nines),
                step(static_cast<char>(low[0] + 1), static_cast<char>(high[0] - 1), zeros, nines),
                step(high[0], high[0], zeros, high.substr(1))});
  }
  if (low.size() == decimals) rest = in_turn({exactly("."), rest});
  return low.size() <= decimals && is_all(low, '0') ? maybe(rest) : rest;
}

Pattern magnitudes_between(Units low, Units high, int decimals) {
  std::vector<Pattern> lengths;
  for (int digits = decimals + 1; digits <= decimals + kMostWholeDigits; ++digits) {
    const Units first = std::max(low, digits == decimals + 1 ? 0 : power_of_ten(digits - 1));
    const Units last = std::min(high, power_of_ten(digits) - 1);
    if (first > last) continue;
    lengths.push_back(digits_between(fmt::format("{:0{}}", first, digits),
                                     fmt::format("{:0{}}", last, digits),
                                     static_cast<size_t>(decimals)));
  }
  return any_of(std::move(lengths));
}

/// The fewest units that pass all the bounds once they are read as a float64. `sign` -1 mirrors
/// them.
Units least_within(const std::vector<NumberBound>& bounds, double sign, int decimals) {
  const auto passes = [&](Units units) {
    const double read = std::stod(fmt::format("{}e-{}", units, decimals));
    return std::ranges::all_of(bounds, [&](const NumberBound& bound) {
      return bound.is_exclusive ? read > sign * bound.value : read >= sign * bound.value;
    });
  };
  Units high = power_of_ten(decimals + kMostWholeDigits);
  for (Units low = -high; high - low > 1;) {
    const Units middle = low + (high - low) / 2;
    (passes(middle) ? high : low) = middle;
  }
  return high;
}

}  // namespace

Pattern numbers_between(const std::vector<NumberBound>& lows, const std::vector<NumberBound>& highs,
                        int decimals) {
  const Units low = least_within(lows, 1, decimals);
  const Units high = -least_within(highs, -1, decimals);
  return any_of(
      {in_turn({exactly("-"), magnitudes_between(std::max<Units>(-high, 1), -low, decimals)}),
       magnitudes_between(low, high, decimals)});
}

}  // namespace tw::llm

#pragma once

#include <random>

#include "helpers/values.h"

namespace tw::testing {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// Both ends are included.
  int between(int low, int high) {
    return low + static_cast<int>(engine_() % static_cast<unsigned>(high - low + 1));
  }
  size_t below(size_t count) { return engine_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  template <class T>
  std::vector<T> shuffled(std::vector<T> items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
    return items;
  }

 private:
  std::mt19937 engine_;
};

struct RandomProgram {
  Function func;
  /// A value for each symbolic size.
  Sizes sizes;
};

/// A few small stages on float32 matrices: maps, stencils, padding, reductions, products,
/// convolutions, argmax, gathers, scatters, branches, other types and true recurrences. On
/// Values::SmallWhole it is exact in any order. Extents are at most 7. With `longest`, some go up
/// to that, and each leaves less for the next.
RandomProgram random_program(Dice& dice, std::optional<int> longest = {});

}  // namespace tw::testing

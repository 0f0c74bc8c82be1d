#pragma once

#include "llm/text/grammar/grammar.h"

namespace tw::llm {

struct NumberBound {
  double value = 0;
  bool is_exclusive = false;
};

/// JSON's numbers within the bounds, with at most 15 digits before the point and `decimals` after
/// it, and no exponent.
Pattern numbers_between(const std::vector<NumberBound>& lows, const std::vector<NumberBound>& highs,
                        int decimals);

}  // namespace tw::llm

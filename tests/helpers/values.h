#pragma once

// Seeded inputs, and the comparison of two ways to run a function.

#include <gmock/gmock.h>

#include <functional>

#include "ir/interpreter.h"
#include "support/error.h"

namespace tw::testing {

using Sizes = std::map<Var, int64_t>;
using Arguments = std::vector<Argument>;

enum class Values : std::uint8_t {
  /// From -4 to 4. Sums of these are exact in any order.
  SmallWhole,
  /// Floats with full mantissas, which show any change in rounding.
  Fractions,
};

/// One argument per parameter. `sizes` gives every symbol, scalar parameters included.
Arguments random_arguments(const Function& func, const Sizes& sizes, Values values,
                           unsigned seed = 0);

/// What the interpreter makes of a function on seeded arguments, to compare other runs with.
class Verdict {
 public:
  Verdict(Function reference, Sizes sizes, Values values);

  /// Calls `run` on a fresh copy of the arguments, and compares every bit.
  ::testing::AssertionResult check(const std::function<void(const Arguments&)>& run) const;
  const Sizes& sizes() const { return sizes_; }

 private:
  Function reference_;
  Sizes sizes_;
  Values values_;
  Arguments expected_;
};

/// Runs `run` and the interpreter on copies of the same arguments, and compares every bit.
::testing::AssertionResult matches_interpreter(const Function& reference,
                                               const std::function<void(const Arguments&)>& run,
                                               const Sizes& sizes = {},
                                               Values values = Values::Fractions);

/// The same, for a rewritten function that is verified and then interpreted.
::testing::AssertionResult same_results(const Function& reference, const Function& rewritten,
                                        const Sizes& sizes = {}, Values values = Values::Fractions);

/// Matches a callable that throws an Error whose message holds `text`.
inline auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

}  // namespace tw::testing

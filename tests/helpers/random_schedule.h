#pragma once

// Seeded sequences of primitives on seeded programs, for testing whatever consumes a schedule.

#include "helpers/random_program.h"

namespace tw::testing {

struct ScheduleStep {
  std::string primitive;
  /// The function after the step.
  Function func;
  /// The message, if the step was refused.
  std::string refusal;
  /// Whether the step replaced the function or added to the trace.
  bool changed = false;
  /// Fractions, until a primitive that may change bits has been accepted.
  Values values = Values::Fractions;
  /// Every accepted step so far, as Python.
  std::string trace;
};

struct RandomSchedule {
  explicit RandomSchedule(unsigned seed);

  Function original;
  Sizes sizes;
  std::vector<ScheduleStep> steps;
};

/// `by_default` seeds from 0, unless TILEWRIGHT_SEQUENCES or TILEWRIGHT_FIRST_SEED says otherwise.
std::vector<unsigned> schedule_seeds(unsigned by_default);

}  // namespace tw::testing

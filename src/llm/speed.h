#pragma once

#include "llm/language_model.h"

namespace tw::llm {

/// The time that the calls of one kind of kernel take, over all layers.
struct StepTime {
  std::string name;
  double seconds = 0;
};

struct Speed {
  /// The median over the runs.
  double tokens_per_second = 0;
  /// Per token, slowest first.
  std::vector<StepTime> steps;
};

/// Feeds `count` tokens to an empty context, whole or one by one, again and again for `seconds`.
Speed measure_speed(const LanguageModel& model, int64_t count, bool one_by_one, double seconds,
                    bool with_steps);

}  // namespace tw::llm

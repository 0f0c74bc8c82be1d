#pragma once

#include "llm/serve/scheduler.h"

namespace tw::llm {

/// Guesses with a smaller model that has the same first `vocabulary` tokens. It takes a few steps
/// at most, so it reads a long prompt bit by bit and guesses nothing until then.
Guesser guess_with_draft(std::shared_ptr<Scheduler> draft, int64_t vocabulary);

}  // namespace tw::llm

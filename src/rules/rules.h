#pragma once

#include "rules/context.h"

namespace tw {

struct AutoSchedule {
  Schedule sch;
  Log log;
};

/// Schedules a function by its access patterns, through the public primitives alone. The result
/// has the same bits for every target and all choices. Work on the parameters in `constants` is
/// left in nests of its own, which `prepare` runs once.
AutoSchedule auto_schedule(const Function& func, const Target& target,
                           const std::vector<Buffer>& constants = {}, const Choices& choices = {});

}  // namespace tw

#pragma once

#include "schedule/schedule.h"
#include "target/target.h"

namespace tw {

/// Schedules a function by its access patterns, through the public primitives alone. The result
/// has the same bits for every target. Work on the parameters in `constants` is left in nests of
/// its own, which `prepare` runs once.
Schedule auto_schedule(const Function& func, const Target& target,
                       const std::vector<Buffer>& constants = {});

}  // namespace tw

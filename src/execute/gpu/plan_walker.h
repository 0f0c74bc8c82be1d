#pragma once

#include "execute/gpu/recording.h"

namespace tw {

/// Does a call by following the plan, and returns what it did. It repeats none of what was done
/// before the `departure`.
Recording walk_plan(Resident& resident, const DeviceCall& call, const Departure& departure);

}  // namespace tw

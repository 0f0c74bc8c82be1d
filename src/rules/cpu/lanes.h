#pragma once

#include "schedule/schedule.h"

namespace tw {

/// Factors each reduction that runs along memory into lanes, and a long one into chunks first, so
/// that it can use vectors and threads. This changes the order of a sum, and
/// so it must not look at the target or at any spatial extent.
void factor_reductions(Schedule& sch);

}  // namespace tw

#pragma once

#include "rules/context.h"

namespace tw {

/// For a block that no other rule takes. It keeps the loops as they are written, but for one that
/// can become vectors, and shares the outer ones among threads.
void schedule_as_written(Schedule& sch, const BlockRef& block, const RuleContext& context);

}  // namespace tw

#pragma once

// The rules for a stage that gets loops of its own: how its rows are cut into strips, which
// upstream stages run inside each strip while its data is in cache, and what the threads share.

#include "rules/cpu/stages.h"

namespace tw {

void schedule_tiled_root(Stages& stages, TiledReduction tiled, const Target& target);
void schedule_elementwise_root(Stages& stages, const BlockRef& block, const Target& target);

}  // namespace tw

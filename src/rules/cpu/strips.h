#pragma once

// The rules for a root, which is a stage that keeps loops of its own: how its rows are cut into
// strips, which producers run inside each strip, and what the threads share.

#include "rules/cpu/stages.h"

namespace tw {

void schedule_tiled_root(Stages& stages, TiledReduction tiled);
void schedule_elementwise_root(Stages& stages, const BlockRef& block);
/// For a root of any other kind, whose outermost loops these are. Returns the loops left to share.
Loops cut_into_strips(Stages& stages, const BlockRef& root, const Loops& loops);

}  // namespace tw

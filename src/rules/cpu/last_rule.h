#pragma once

#include "rules/cpu/stages.h"

namespace tw {

/// Takes any block. Vectors and threads go to whichever of its loops are independent, if that pays.
void schedule_as_written(Stages& stages, const BlockRef& block);

}  // namespace tw

#pragma once

// Compiled programs on disk. It is only ever a shortcut: if it cannot be read or written, the
// program is built.

#include "driver/program.h"
#include "support/digest.h"

namespace tw {

/// The program that `build` gives for this target. `source` must stand for all else that the module
/// depends on; this adds the target, the processor and the compiler's own build.
Program cached_program(const Digest& source, const Target& target,
                       const std::function<Module()>& build);

}  // namespace tw

#pragma once

namespace tw {

/// A digest of the compiler's sources. The build defines it.
extern const char* const kBuildId;

}  // namespace tw

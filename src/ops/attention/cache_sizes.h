#pragma once

// Exported libraries use this too, so it needs nothing but the language.

#include <cstdint>

namespace tw {

inline constexpr std::int64_t kCachePage = 32;
inline constexpr std::int64_t kPagesPerChunk = 16;
inline constexpr std::int64_t kKeysPerChunk = kPagesPerChunk * kCachePage;

}  // namespace tw

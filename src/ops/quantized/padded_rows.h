#pragma once

// Exported libraries use this too, so it needs nothing but the language.

#include <cstdint>

namespace tw {

/// Register tiles of every height up to six but five divide the first, so no kernel has a tail. The
/// second wastes less on a few rows.
inline constexpr std::int64_t kManyRows = 12;
inline constexpr std::int64_t kFewRows = 4;
inline constexpr std::int64_t kMostFewRows = 32;

/// The number of rows that Projections take in place of `count`. It fills their register tiles.
constexpr std::int64_t padded_rows(std::int64_t count) {
  const std::int64_t tile = count <= 1 ? 1 : count <= kMostFewRows ? kFewRows : kManyRows;
  return (count + tile - 1) / tile * tile;
}

}  // namespace tw

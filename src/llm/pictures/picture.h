#pragma once

#include <string_view>
#include <vector>

#include "support/algorithm.h"

namespace tw::llm {

inline constexpr int64_t kChannels = 3;

struct PictureSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const PictureSize&) const = default;
};

struct Picture {
  PictureSize size;
  /// Red, green and blue for each pixel, row by row.
  std::vector<std::uint8_t> pixels;
};

// These take a PNG, JPEG, GIF or BMP file, and turn it upright as its Exif data says.
/// Reads only the header.
PictureSize size_of_picture(std::string_view file);
/// What is transparent becomes white.
Picture decode_picture(std::string_view file);

}  // namespace tw::llm

#pragma once

// Resizing as the towers were trained with it: Pillow's filters, along the rows first, and rounded
// to bytes after each pass. Every CPU gives the same bytes.

#include "llm/pictures/picture.h"

namespace tw::llm {

enum class Resampler : std::uint8_t { Bicubic, Lanczos };

Picture resized(Picture picture, const PictureSize& size, Resampler filter);

}  // namespace tw::llm

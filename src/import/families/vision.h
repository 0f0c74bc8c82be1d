#pragma once

// The tower that turns a picture into features for a decoder, as a projector file ("mmproj") has
// it.
//
// A picture is cut into square *patches*, and squares of those make *cells*. Each cell becomes one
// token of the text.

#include <array>

#include "graph/graph.h"
#include "import/gguf/file.h"

namespace tw::families {

enum class TowerKind : std::uint8_t {
  /// SmolVLM's. It takes tiles of one size.
  Idefics3,
  /// Also Qwen 3.5's. It takes any number of cells.
  Qwen3Vl,
};

struct TowerSettings {
  TowerKind kind = TowerKind::Idefics3;
  /// In pixels: the side of a patch, and of the square that the tower has learnt positions for.
  int64_t patch = 0;
  int64_t tile = 0;
  /// The patches along a side of a cell.
  int64_t merge = 0;
  /// For tiles: the longer side of a picture that is cut into them.
  int64_t longest_side = 0;
  /// Otherwise: the bounds on its pixels.
  int64_t least_pixels = 0;
  int64_t most_pixels = 0;
  /// Each cell gets `levels` vectors of `width`.
  int64_t levels = 1;
  int64_t width = 0;
};
TowerSettings read_tower_settings(const gguf::File& file);

/// The inputs are the pixels, as bytes of (cells, patches of a cell, colours x rows x columns); the
/// row and the column of each patch, as int64 of (cells, patches of a cell, 2); and how many rows
/// and columns of patches there are. The output is (cells, levels, width).
Graph import_tower(const gguf::File& file, const TowerSettings& settings);

}  // namespace tw::families

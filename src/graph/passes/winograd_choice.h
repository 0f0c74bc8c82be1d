#pragma once

// Which convolutions can take Winograd's form, and with which tile.

#include "graph/graph.h"
#include "target/target.h"

namespace tw {

inline constexpr int64_t kTaps = 3;

/// out[n, o, z, y, x] = sum of image[n, c, f(z, dz), s y + dy, s x + dx] * weights(o, c, dz, dy,
/// dx), with 3x3 taps dy and dx and a stride s of 1 or 2. There may be any number of depths z, and
/// each has any window f.
struct Convolution {
  Stage stage;
  /// Loads.
  Expr image;
  Expr weights;
  /// dy and dx.
  std::vector<Var> taps;
  /// The other reduce axes: dz, and c.
  std::vector<Axis> terms;
  int stride = 1;
  /// If not, they are transformed in each call.
  bool has_constant_weights = true;
  /// If both hold bytes, what is taken from each of their elements. Otherwise null.
  Expr image_zero;
  Expr weights_zero;

  bool is_whole() const { return static_cast<bool>(image_zero); }
  const Exprs& shape() const { return stage.buffer->shape; }
  /// The extents of z in a shape, or the indices there.
  static Exprs depths(const Exprs& all) { return slice(all, 2, all.size() - 2); }
  int64_t inputs() const { return image->buffer->shape[1].as_int().value_or(0); }
  int64_t outputs() const { return shape()[1].as_int().value_or(0); }
};

std::optional<Convolution> match_convolution(const Node& node, const std::set<Buffer>& constants);

/// The side of the cheapest output tile, or 1 for the direct sum. With floats the choice changes
/// bits, so it looks at neither the target nor the batch. With integers it changes none.
int choose_tile(const Convolution& conv, const Graph& graph, const Target& target);

}  // namespace tw

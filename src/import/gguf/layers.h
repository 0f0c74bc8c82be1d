#pragma once

// The parts that decoders share. Each is made once, with its weights and its state, and then gives
// a function that adds it to the graph for some number of tokens.

#include "import/gguf/settings.h"
#include "import/gguf/weights.h"
#include "ops/rotary.h"

namespace tw::gguf {

/// The tokens of one call.
struct Batch {
  /// That of the first.
  Expr position;
  /// Their number is a multiple of this.
  int64_t multiple = 1;
  Turns turns;
};

/// Takes the residual stream, of shape (tokens, width), and gives the next one.
using Layer = std::function<Buffer(const Buffer& x, const Batch& batch)>;

/// A short convolution's state is a ring with the inputs of this many positions.
inline constexpr int64_t kRingPositions = 256;

struct LayerContext {
  GraphBuilder& graph;
  Weights& weights;
  const Settings& settings;
  /// How many pages each key-value cache has room for.
  Expr pages;
};

Layer attention(const LayerContext& context, size_t layer);
Layer short_convolution(const LayerContext& context, size_t layer);
Layer feed_forward(const LayerContext& context, size_t layer);

}  // namespace tw::gguf

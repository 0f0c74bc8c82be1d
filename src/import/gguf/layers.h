#pragma once

// The parts that decoders share. Each takes the residual stream, of shape (rows, width), and gives
// the next one.

#include "import/gguf/settings.h"
#include "import/gguf/weights.h"
#include "ops/attention/paged_attention.h"

namespace tw::gguf {

struct LayerContext {
  GraphBuilder& graph;
  Weights& weights;
  const Settings& settings;
  /// How many pages each state has.
  Expr pages;
  PageTable table;
  AttentionTasks<Buffer> tasks;
  Turns turns;
};

/// What `plan_attention` must be given for this model.
int64_t attention_tile(const Settings& settings);

Buffer attention(const LayerContext& context, size_t layer, const Buffer& x);
Buffer short_convolution(const LayerContext& context, size_t layer, const Buffer& x);
Buffer feed_forward(const LayerContext& context, size_t layer, const Buffer& x);

}  // namespace tw::gguf

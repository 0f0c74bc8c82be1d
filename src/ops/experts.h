#pragma once

// A mixture of experts: each row goes through the few small networks that a router picks for it.

#include "ops/axes.h"

namespace tw {

struct ExpertLayer {
  /// (experts, outputs, inputs)
  Buffer weights;
  /// (experts, outputs), or null.
  Buffer bias;
};

struct Experts {
  ExpertLayer up;
  ExpertLayer down;
  /// Turns the rows that `up` gives into those that `down` takes.
  std::function<Buffer(const Buffer&)> activation;
  int64_t chosen = 1;
  /// Whether the softmax is over the chosen experts alone.
  bool normalizes = false;
};

/// `x` is (rows, features), and `logits` is (rows, experts).
Buffer mix_experts(GraphBuilder& graph, const Buffer& x, const Buffer& logits,
                   const Experts& experts);

}  // namespace tw

#pragma once

// What placing and inlining share: taking a block out of its sequence without crossing a hazard.

#include "schedule/footprint.h"

namespace tw {

/// A block that computes each element of its outputs from its axes alone.
struct Movable {
  explicit Movable(const Site& site);

  Exprs outputs;
  OwnNest nest;
  /// The sequence around the block, without it.
  Seq rest;
  /// The position in `rest` of the first statement after the block.
  size_t position = 0;
};

/// A block that alone fills temporaries, and can run as late as their last reader.
/// `rest` no longer allocates them.
Movable detach_producer(const Site& site, const Function& func);

/// Refuses if `passed`, which the block would now run before, uses the block's outputs.
void require_outputs_unused(const Site& site, const Stmt& passed);

/// Whether every element that the consumer's `load` names at one of its `instances` is written by
/// `write`, an access seen from the sequence that holds the consumer.
bool feeds_every_instance(const Access& write, const Site& consumer, const Expr& load,
                          const Expr& instances, const Function& func);

}  // namespace tw

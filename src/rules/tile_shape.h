#pragma once

// The size of a micro-kernel's register tile, from a cost formula and the target's description.

#include "ir/expr.h"
#include "rules/choices.h"
#include "target/target.h"

namespace tw {

/// `rows` by `vectors` accumulators of `lanes` elements each.
struct TileShape {
  int64_t rows = 1;
  int64_t vectors = 1;
  int64_t lanes = 1;
  /// Whether one panel of columns stays in cache while the rows stream past. Otherwise all the
  /// columns do, and the output is written in the order of memory.
  bool sweeps_panels = false;
  /// For the whole problem, in units of one vector multiply-add.
  double cost = 0;
  /// If not zero, all tiles of a block of columns take this many terms before any takes more.
  int64_t block_terms = 0;
  int64_t block_panels = 0;

  int64_t columns() const { return vectors * lanes; }
};

/// `rows`, `columns` and `depth` are the M, N and K of a matrix product.
struct TileProblem {
  DType type;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  /// How many rows in a run lie a constant distance apart. Others each need an address register.
  /// Zero if all of them do.
  int64_t even_rows = 0;
  /// That distance in bytes, or zero if it is not known.
  int64_t row_stride = 0;
  /// Whether `rows` is only a guess for a symbolic extent.
  bool has_open_rows = false;
  /// Whether it has a sliding window, so that neighbouring outputs read overlapping inputs.
  bool slides = false;
  /// The registers that a step needs for its broadcast, and for what it works out on the way.
  int64_t scratch_registers = 1;
};

/// The type that takes the most room among those that `e` works in, and so sets its lanes.
DType widest_type_in(const Expr& e);
/// The widest vector that a run of this length can use well.
int64_t lanes_for_length(int64_t length, DType type, const CpuShape& cpu);

/// For a sum of outer products: each row's scalar is broadcast to meet each column's vector.
TileShape contraction_tile(const TileProblem& problem, const CpuShape& cpu,
                           const TileChoices& limits);
/// For a reduction in which every accumulator loads vectors of its own, as in a pool.
TileShape window_tile(const TileProblem& problem, const CpuShape& cpu, const TileChoices& limits);

}  // namespace tw

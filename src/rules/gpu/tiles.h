#pragma once

// How the threads of a block share a matrix, and how they fetch one.

#include "rules/gpu/rules.h"
#include "target/intrinsics.h"

namespace tw {

struct ThreadGrid {
  int64_t x = 16;
  int64_t y = 16;
  int64_t z = 1;
  /// If not null, four threads along x and eight along y are a warp that uses it.
  const MatrixInstruction* instruction = nullptr;

  int64_t count() const { return x * y * z; }
};

/// Each list has the loops for rows, and then those for columns.
struct DealtLoops {
  Loops tiles;
  Loops threads;
  Loops registers;
};

/// Cuts two loops into tiles, and deals each tile out. Neighbouring threads get neighbouring runs,
/// which avoids bank conflicts.
DealtLoops deal_tile(Schedule& sch, const LoopRef& rows, const LoopRef& columns,
                     const std::array<int64_t, 2>& tile, const ThreadGrid& grid);

/// `threads` are the loops for y, for z if there are three, and for x.
void bind_threads(Schedule& sch, const Loops& threads, const Loops& unrolled);

/// Puts the threads inside `outer`, and has each add up its part of a tile over `terms`.
void multiply_tiles(Schedule& sch, const Loops& outer, const DealtLoops& sums, const LoopRef& terms,
                    const ThreadGrid& grid);

/// For a loop whose steps start with `fetch_together`.
void ask_for_prefetch(Schedule& sch, const LoopRef& steps, const Gpu& gpu);

/// The load that `e` reads most from, once element-wise producers are put in. Null if it has none.
Expr main_source(const Schedule& sch, const Expr& e);
/// The narrowest type that holds `e`, through those producers.
DType operand_type(const Schedule& sch, const Expr& e);

/// A cooperative fetch of a tile, which the block's last two axes span. All threads fill it, and
/// their reads of the source coalesce.
void fetch_together(Schedule& sch, const BlockRef& copy, const ThreadGrid& grid, const Gpu& gpu);

}  // namespace tw

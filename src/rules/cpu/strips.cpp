// Cache blocking across stages, by overlapped tiling. A consumer's rows are cut into strips, and
// its producers run inside the loop over strips, so that their results are read while in cache.
//
// Take a 1x1 convolution from 16 to 96 channels with a ReLU, and then a 3x3 depthwise convolution,
// on 112x112 pixels. Stage by stage, all 4.8 MB of `r` go out to memory and come back:
//
//   for line in range(112):  r[line] = relu(pointwise(x[line]))
//   for line in range(112):  y[line] = depthwise(r[line - 1], r[line], r[line + 1])
//
// For x86-64-v3, with its 512 KiB of L2 cache, and two threads, that becomes:
//
//   parallel for strip in range(16):
//       r = 389 kB of this thread's own
//       for line in range(7 * strip - 1, 7 * strip + 8):  r[line] = ...     7 lines, and the halo
//       for line in range(7 * strip, 7 * strip + 7):      y[line] = ...
//
// 1. Choose the height. A line of `r` is 43 kB, so six lines fill half of the L2 cache. But the
//    producer is a contraction, whose halo is costly to recompute, so a strip gets at least seven.
//    The strips are then evened out, and their number made a multiple of the threads.
// 2. Split the consumer's loop. That only regroups independent iterations.
// 3. Move each producer into the loop over strips, latest first. `compute_at` infers the region
//    that one strip reads, halo included, and refuses if another consumer would lose its input.
//    Neighbouring strips both compute the lines that they share, from the same inputs and in the
//    same order, so no bit depends on the height. Here that is 1.3 times the work. A move that
//    makes a reduction do over 1.4 times its work is undone, and the producer becomes a root.
// 4. Make the loop parallel. Each strip writes its own rows of `y` and has its own `r`, so none
//    waits for another. A sliding window would save the halo's work, but make the strips serial.
//
// Lowering then shrinks `r` to the region of one strip. With too few strips for the threads, the
// producers stay outside, and each stage is shared among the threads by itself.

#include "rules/cpu/strips.h"

#include <cmath>
#include <numeric>

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "rules/cpu/threads.h"
#include "rules/elementwise.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// With this many rows to a strip, fetching large weights once per strip costs next to nothing.
constexpr int64_t kRowsToHideWeights = 224;
/// A contraction inside a strip needs this many rows to reuse its operands at all.
constexpr int64_t kFewestContractionRows = 24;
constexpr int64_t kFewestRowsForLargeWeights = 48;
/// A strip this tall repeats little of the halo that a window needs around it.
constexpr int64_t kFewestWindowRows = 7;

/// How far ahead short rows are prefetched.
constexpr double kElementsAhead = 1024;

double steps_of(const Schedule& sch, const Loops& loops) {
  return static_cast<double>(std::max<int64_t>(estimate(product(extents_of(sch, loops))), 1));
}

int64_t rows_in_cache(double row_bytes, const Target& target) {
  return static_cast<int64_t>(static_cast<double>(target.shape.l2_bytes) / 2 /
                              std::max(row_bytes, 1.0));
}

/// Even strips of about `most` rows, in whole `unit`s. Their number is a multiple of `sharers`.
int64_t strip_size(const Expr& rows, int64_t most, int64_t unit, int sharers) {
  const int64_t units = std::max<int64_t>(ceil_div(most, unit), 1);
  if (!rows.as_int()) return units * unit;
  const int64_t total = std::max<int64_t>(ceil_div(*rows.as_int(), unit), 1);
  return ceil_div(total, round_up(ceil_div(total, units), sharers)) * unit;
}

/// Whether the loops are sure, or likely, to give each thread a task. A symbolic extent around
/// the innermost loop is a batch, and may well be 1.
bool fills_threads(const Schedule& sch, const Loops& loops, double work, const Target& target) {
  if (!is_worth_threads(work, target) || !sch.get(loops.back()).range.extent.as_int()) return true;
  const int64_t tasks = min_trip_count(sch, loops);
  return tasks % target.threads == 0 || tasks >= 3 * target.threads;
}

/// `d` if the block reads at `index // d`: a strip should not end inside such a run.
int64_t run_length(const Schedule& sch, const BlockRef& block, const Expr& index) {
  int64_t length = 1;
  walk(stage_of(sch, block).value, [&](const Expr& e) {
    if (e.op() == Op::FloorDiv && e.arg(0) == index)
      length = std::max(length, e.arg(1).as_int().value_or(1));
  });
  return length;
}

bool has_reduction(const Stages& stages, const std::vector<BlockRef>& blocks) {
  return std::ranges::any_of(
      blocks, [&](const BlockRef& block) { return stages.tiled_by(block) != nullptr; });
}

bool has_large_operands(const Stages& stages, const std::vector<BlockRef>& blocks,
                        const Target& target) {
  return std::ranges::any_of(blocks, [&](const BlockRef& block) {
    return stages.tiled_by(block) != nullptr &&
           stages.tiled_by(block)->operand_bytes > target.shape.l2_bytes;
  });
}

/// The fewest of `steps` iterations that a strip needs for the upstream contractions to run well.
int64_t fewest_steps(const Stages& stages, const std::vector<BlockRef>& upstream, double steps,
                     const Target& target) {
  double fewest = 0;
  for (const BlockRef& block : upstream) {
    const TiledReduction* tiled = stages.tiled_by(block);
    if (tiled == nullptr || !tiled->is_contraction) continue;
    const int64_t rows = has_large_operands(stages, {block}, target) ? kFewestRowsForLargeWeights
                                                                     : kFewestContractionRows;
    fewest = std::max(fewest, steps * std::min(1.0, static_cast<double>(rows) /
                                                        static_cast<double>(tiled->problem.rows)));
  }
  return static_cast<int64_t>(std::ceil(fewest));
}

/// Whether a contraction upstream would be computed again for the halo of a window.
bool recomputes_halo(const Stages& stages, const std::vector<BlockRef>& chain) {
  bool after_window = false;
  for (const BlockRef& block : chain) {
    const TiledReduction* tiled = stages.tiled_by(block);
    if (tiled != nullptr && tiled->is_contraction && after_window) return true;
    after_window |= tiled != nullptr && tiled->slides;
  }
  return false;
}

/// Cuts the last of `tasks` into strips, and returns the loop over the rows of one strip.
LoopRef cut_into_strips(Stages& stages, const BlockRef& root, Loops& tasks,
                        const std::vector<BlockRef>& upstream, int64_t unit, const Target& target) {
  const Expr rows = stages.sch.get(tasks.back()).range.extent;
  int64_t most = rows_in_cache(stages.bytes_of(upstream) / steps_of(stages.sch, tasks), target);
  most =
      std::max(most, fewest_steps(stages, upstream, steps_of(stages.sch, {tasks.back()}), target));
  if (recomputes_halo(stages, concat({root}, upstream))) most = std::max(most, kFewestWindowRows);
  // Large weights are better divided among the threads than read whole by each.
  const bool is_one_strip = rows.as_int().value_or(INT64_MAX) <= round_up(most, unit) &&
                            has_large_operands(stages, upstream, target);
  const Loops parts = stages.sch.split(
      tasks.back(), {{}, strip_size(rows, most, unit, is_one_strip ? 1 : target.threads)});
  tasks.back() = parts[0];
  return parts[1];
}

int64_t rows_per_strip(const Stages& stages, const TiledReduction& tiled, const TileShape& tile,
                       const std::vector<BlockRef>& upstream, const Target& target) {
  const Loops loops = own_loops(stages.sch, tiled.epilogue);
  const Expr rows = stages.sch.get(loops[loops.size() - 2]).range.extent;
  const TileProblem& problem = tiled.problem;
  const int64_t element = problem.type.bytes();
  const double operand_bytes =
      upstream.empty()
          ? static_cast<double>(problem.depth * element)
          : stages.bytes_of(upstream) / steps_of(stages.sch, slice(loops, 0, loops.size() - 1));
  int64_t most =
      rows_in_cache(operand_bytes + static_cast<double>(problem.columns * element), target);
  if (problem.depth * problem.columns * element > target.shape.l2_bytes / 2)
    most = std::max(most, kRowsToHideWeights);
  int64_t unit = tile.rows;
  if (has_reduction(stages, upstream)) {
    const std::vector<Axis> axes = stages.sch.get(tiled.reduction).axes_of(AxisKind::Spatial);
    const int64_t width = run_length(stages.sch, tiled.reduction, axes[axes.size() - 2].var);
    if (recomputes_halo(stages, upstream)) most = std::max(most, kFewestWindowRows * width);
    unit = std::lcm(unit, width);
    // A strip beyond the guess for a symbolic extent would look like repeated work.
    if (!rows.as_int()) most = std::min(most, ceil_div(problem.rows, 2));
  }
  // Threads divide whichever is larger, the rows or the weights, and each reads all of the other.
  const bool divides_rows =
      (problem.rows >= problem.columns || has_reduction(stages, upstream)) &&
      is_worth_threads(stages.work_of(concat({tiled.epilogue}, upstream)), target) &&
      product(extents_of(stages.sch, slice(loops, 0, loops.size() - 2))).as_int().value_or(1) %
              target.threads !=
          0;
  return strip_size(rows, most, unit, divides_rows ? target.threads : 1);
}

/// Runs every upstream stage inside the first `depth` loops of an element-wise block.
bool schedule_around(Stages& stages, const BlockRef& block, const Loops& loops, size_t depth,
                     const std::vector<BlockRef>& upstream, const Target& target) {
  Loops tasks = slice(loops, 0, depth);
  Loops inner = slice(loops, depth);
  const double work = stages.work_of(concat({block}, upstream));
  if (fewest_steps(stages, upstream, 1, target) > 0) {
    const bool is_open_batch =
        depth == 1 && loops.size() > 2 && !stages.sch.get(loops[0]).range.extent.as_int();
    if (is_open_batch) return false;
    const std::vector<Axis> axes = stages.sch.get(block).axes;
    const auto axis = std::ranges::find(axes, tasks.back().var, &Axis::binding);
    inner.insert(
        inner.begin(),
        cut_into_strips(stages, block, tasks, upstream,
                        axis == axes.end() ? 1 : run_length(stages.sch, block, axis->var), target));
  }
  if (!fills_threads(stages.sch, tasks, work, target)) return false;
  stages.apply_elementwise(block, inner);
  if (!std::ranges::all_of(
          upstream, [&](const BlockRef& other) { return stages.attach(other, tasks.back()); }))
    return false;
  share_among_threads(stages.sch, tasks, work, target);
  return true;
}

}  // namespace

void schedule_tiled_root(Stages& stages, TiledReduction tiled, const Target& target) {
  const std::vector<BlockRef> upstream = stages.stages_before(tiled.epilogue);
  const TileShape tile = stages.tile_for(tiled);
  const double work = stages.work_of(concat({tiled.epilogue}, upstream));
  // A window's rows are one line of an image, so its strips are made of lines.
  const bool has_line_strips = tiled.slides && !tiled.is_contraction && !upstream.empty() &&
                               own_loops(stages.sch, tiled.epilogue).size() > 3;
  const TileLoops tiles = stages.apply_tile(
      tiled, tile, has_line_strips ? 0 : rows_per_strip(stages, tiled, tile, upstream, target));
  Loops tasks = has_line_strips ? tiles.batch : concat(tiles.batch, {tiles.strip});
  if (has_line_strips) cut_into_strips(stages, tiled.epilogue, tasks, upstream, 1, target);

  bool has_attached = false;
  // A symbolic number of rows may be one, as for each token of a decoder. Only panels are sure to
  // share the reading of large weights among threads.
  const TileProblem& problem = tiled.problem;
  const auto is_product = [&](const BlockRef& block) {
    return stages.tiled_by(block) != nullptr && stages.tiled_by(block)->is_contraction;
  };
  const bool needs_panels =
      tiles.panel && !tiled.slides && std::ranges::none_of(upstream, is_product) &&
      !product(extents_of(stages.sch, tasks)).as_int() &&
      problem.depth * problem.columns * problem.type.bytes() > target.shape.l2_bytes / 2;
  if (!needs_panels && fills_threads(stages.sch, tasks, work, target)) {
    for (const BlockRef& block : upstream) has_attached |= stages.attach(block, tasks.back());
  }
  if (!has_attached && tiles.panel) tasks.push_back(*tiles.panel);
  share_among_threads(stages.sch, tasks, work, target);
}

void schedule_elementwise_root(Stages& stages, const BlockRef& block, const Target& target) {
  const Loops loops = order_by_output(stages.sch, block);
  const std::vector<BlockRef> upstream = stages.stages_before(block);
  const size_t deepest =
      loops.size() - std::min(loops.size(), count_table_loops(stages.sch, block));
  for (size_t depth = deepest; !upstream.empty() && depth-- > 1;) {
    if (attempt(stages,
                [&] { return schedule_around(stages, block, loops, depth, upstream, target); }))
      return;
  }
  const double work = stages.work_of({block});
  const Loops tasks = stages.apply_elementwise(block, loops);
  if (tasks.empty()) return;
  const LoopRef rows = share_among_threads(stages.sch, tasks, work, target);
  // The hardware follows long runs by itself, but not short ones that lie apart.
  const double row_length =
      work / steps_of(stages.sch, slice(stages.sch.get_loops(block), 0,
                                        index_of(stages.sch.get_loops(block), rows) + 1));
  if (row_length < kElementsAhead)
    stages.sch.annotate(rows, "prefetch_ahead",
                        static_cast<int64_t>(kElementsAhead / std::max(row_length, 16.0)));
}

}  // namespace tw

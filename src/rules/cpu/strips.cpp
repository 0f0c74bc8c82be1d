// Cache blocking across stages, by overlapped tiling. A consumer's rows are cut into strips, and
// its producers run inside the loop over strips, so that their results are read while in cache.
//
// Take a 1x1 convolution from 16 to 96 channels with a ReLU, and then a 3x3 depthwise convolution,
// on 112x112 pixels. Stage by stage, all 4.8 MB of `r` go out to memory and come back:
//
//   for line in range(112):  r[line] = relu(pointwise(x[line]))
//   for line in range(112):  y[line] = depthwise(r[line - 1], r[line], r[line + 1])
//
// In strips of 7 lines, that becomes:
//
//   parallel for strip in range(16):
//       r = 389 kB of this thread's own
//       for line in range(7 * strip - 1, 7 * strip + 8):  r[line] = ...     7 lines, and the halo
//       for line in range(7 * strip, 7 * strip + 7):      y[line] = ...
//
// 1. Measure, on a copy of the schedule. The loop is split into the thinnest strips, and each
//    producer is moved in, latest first. `compute_at` infers the region that a strip reads, and
//    refuses if another consumer would lose its input. What a producer computes beyond its share is
//    its halo: here 2 lines.
// 2. Price each height, with each number of producers inside (strip_cost.cpp). A lower strip
//    repeats more of the halo and reads the weights more often. A taller one falls out of the
//    caches, and may leave a thread idle. A producer that stays outside goes through memory. Each
//    loop that could be cut is priced in this way, and the cheapest plan wins.
// 3. Cut the loop, move those producers in and schedule them there. Neighbouring strips both
//    compute the lines that they share, from the same inputs and in the same order, so no bit
//    depends on the height. The other producers become roots.
// 4. Make the loop parallel. Each strip writes its own rows of `y` and has its own `r`, so none
//    waits for another. A sliding window would save the halo's work, but make the strips serial.
//
// Lowering then shrinks `r` to the region of one strip.

#include "rules/cpu/strips.h"

#include <cmath>
#include <numeric>

#include "arith/estimate.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/cpu/depth_blocks.h"
#include "rules/cpu/strip_cost.h"
#include "rules/cpu/threads.h"
#include "rules/elementwise.h"

namespace tw {
namespace {

/// A way to cut a root: the position of a loop among its own, and what the model makes of that.
struct StripCut {
  size_t depth = 0;
  StripPlan plan{.cycles = INFINITY};
  /// The producers to run inside each strip, latest first.
  Blocks attached;
  /// How many times its work the most wasteful of them is expected to do.
  double repeats = 1;
  /// `d` if the root reads at `index // d`, as it does the lines of an image. Otherwise 1.
  Expr line = 1;
  /// Whether a cut further out could gain nothing.
  bool is_final = false;
};

Expr line_length(const Stages& stages, const BlockRef& root, const LoopRef& loop) {
  const TiledReduction* tiled = stages.tiled_by(root);
  const std::vector<Axis> axes = stages.sch.get(root).axes;
  const auto axis = std::ranges::find(axes, loop.var, &Axis::binding);
  Expr length = 1;
  if (axis == axes.end() || !match_stage(stages.sch.get(root))) return length;
  // A reduction has the spatial axes of its epilogue.
  const Stage stage = stage_of(stages.sch, tiled != nullptr ? tiled->reduction : root);
  const Var& index = stage.spatial.at(static_cast<size_t>(axis - axes.begin())).var;
  walk(stage.value, [&](const Expr& e) {
    if (e.op() == Op::FloorDiv && e.arg(0) == index && estimate(e.arg(1)) > estimate(length))
      length = e.arg(1);
  });
  return length;
}

/// `count` is how many steps there are in all, and `products` how many matrices each one adds to.
StageCost cost_of(const Stages& stages, const BlockRef& block, double count, int64_t products) {
  StageCost cost{stages.cycles_of({block}), stages.bytes_of(block)};
  const TiledReduction* tiled = stages.tiled_by(block);
  if (tiled == nullptr || !tiled->is_contraction) return cost;
  const TileProblem& problem = tiled->problem;
  const auto columns = static_cast<double>(problem.columns * products);
  cost.row_bytes = static_cast<double>(problem.depth * problem.type.bytes());
  cost.weight_bytes = columns * cost.row_bytes;
  cost.rows_per_step = instances(stages.sch, block) / columns / count;
  return cost;
}

int64_t products_in(const Schedule& sch, const Loops& loops) {
  return likely_trip_count(sch, slice(loops, 0, loops.size() - std::min<size_t>(loops.size(), 2)));
}

/// Moves the producers into strips of one unit, on a copy, to see which can go and at what halo.
Blocks try_producers(const Stages& stages, const BlockRef& root, const LoopRef& loop,
                     const Blocks& upstream, StripProblem& problem) {
  Stages trial = stages;
  const LoopRef strip = trial.sch.split(loop, {{}, problem.unit})[0];
  if (const TiledReduction* tiled = trial.tiled_by(root))
    trial.sch.compute_at(tiled->reduction, strip, true);
  const auto strips = static_cast<double>(ceil_div(problem.steps, problem.unit));
  const auto count = static_cast<double>(problem.steps * problem.outer);
  Blocks movable;
  Blocks by_rows;
  for (const BlockRef& block : upstream) {
    const TiledReduction* tiled = trial.tiled_by(block);
    int64_t products = 1;
    double halo = 0;
    const bool moves = trial.attempt(block, "run inside its reader's strips", [&]() -> Objection {
      const double whole = instances(trial.sch, block);
      if (Objection why = trial.move(block, strip, INFINITY)) return why;
      const double share = instances(trial.sch, block) / whole / strips;
      if (share * strips > stages.context().choices.strips.most_repeats && share >= 1)
        return "each strip would compute all of it";
      halo = std::max(
          share * static_cast<double>(problem.steps) - static_cast<double>(problem.unit), 0.0);
      products = products_in(trial.sch, own_loops(trial.sch, block));
      if (tiled != nullptr) trial.sch.compute_at(tiled->reduction, strip, true);
      return {};
    });
    StageCost cost = cost_of(stages, block, count, products);
    cost.halo = halo;
    cost.overruns = tiled != nullptr && tiled->is_contraction && problem.outer > 1 &&
                    tiled->problem.rows > 2 * problem.steps;
    if (contains(by_rows, block)) {
      cost.bytes = 0;
    } else if (moves) {
      by_rows = concat(by_rows, stages.row_stages(block));
    }
    (moves ? problem.movable : problem.fixed).push_back(cost);
    if (moves) movable.push_back(block);
  }
  return movable;
}

/// `tile` is null for an element-wise root.
StripCut plan_cut(const Stages& stages, const BlockRef& root, const Loops& loops, size_t depth,
                  const Blocks& upstream, const TileShape* tile) {
  const Schedule& sch = stages.sch;
  const Loops outer = slice(loops, 0, depth);
  const bool cuts_rows = tile != nullptr && depth + 2 == loops.size();
  StripCut cut{.depth = depth, .line = line_length(stages, root, loops[depth])};
  StripProblem problem{.steps = likely_trip_count(sch, {loops[depth]}),
                       .unit = cuts_rows ? tile->rows : 1,
                       .is_open = !sch.get(loops[depth]).range.extent.as_int(),
                       .outer = likely_trip_count(sch, outer),
                       .sure_outer = min_trip_count(sch, outer)};
  // A strip that ends inside a line makes a producer compute that line twice. If units never
  // straddle lines, a trial with one of them would not show that.
  const auto is_costly = [&](const BlockRef& block) { return stages.tiled_by(block) != nullptr; };
  const int64_t line = cut.line.as_int().value_or(1);
  if (std::ranges::any_of(upstream, is_costly) || (!upstream.empty() && line % problem.unit == 0))
    problem.unit = std::lcm(problem.unit, line);
  const TiledReduction* tiled = stages.tiled_by(root);
  if (tiled == nullptr || !cuts_rows) {
    problem.parts = problem.steps * stages.context().target.threads;
  } else if (tile->sweeps_panels || !tiled->is_contraction) {
    problem.parts = ceil_div(tiled->problem.columns, tile->columns());
  }
  problem.root = cost_of(stages, root, static_cast<double>(problem.steps * problem.outer), 1);
  const Blocks movable =
      upstream.empty() ? Blocks() : try_producers(stages, root, loops[depth], upstream, problem);
  cut.plan = cheapest_strips(problem, stages.context());
  cut.attached = slice(movable, 0, cut.plan.attached);
  const auto height = static_cast<double>(std::min(cut.plan.height, problem.steps));
  const double overhang = static_cast<double>(round_up(problem.steps, cut.plan.height)) /
                          static_cast<double>(problem.steps);
  for (const StageCost& stage : slice(problem.movable, 0, cut.plan.attached))
    cut.repeats = std::max(cut.repeats, (1 + stage.halo / height) * overhang);
  cut.is_final =
      problem.fixed.empty() && std::ranges::all_of(problem.movable, [&](const StageCost& stage) {
        return stage.halo < static_cast<double>(problem.steps) / 2 || problem.outer == 1;
      });
  return cut;
}

/// Tries the first `count` loops, from the innermost.
StripCut cheapest_cut(Stages& stages, const BlockRef& root, const Loops& loops, size_t count,
                      const TileShape* tile) {
  const Blocks upstream = stages.stages_before(root);
  StripCut best;
  for (size_t depth = count; depth-- > 0;) {
    const bool is_unit = max_trip_count(stages.sch, {loops[depth]}) == 1;
    if (is_unit && depth + 1 != count && depth > 0) continue;
    StripCut cut;
    stages.attempt(root, "cut it into strips",
                   [&] { cut = plan_cut(stages, root, loops, depth, upstream, tile); });
    if (cut.plan.cycles < best.plan.cycles) best = cut;
    if (cut.is_final) break;
  }
  return best;
}

void attach_producers(Stages& stages, const BlockRef& root, const StripCut& cut,
                      const LoopRef& loop) {
  std::vector<std::string> names;
  for (const BlockRef& block : cut.attached) {
    if (stages.is_done(block)) continue;
    const std::string name = stages.sch.get(block).name;
    if (stages.attach(block, loop, cut.repeats * stages.context().choices.strips.most_repeats))
      names.push_back(name);
  }
  if (names.empty()) return;
  stages.context().chose(stages.sch, root,
                         fmt::format("strips of {} along loop {}, which also compute {}",
                                     cut.plan.height, cut.depth, join(names)));
}

/// Splits the cut loop, and returns the loops over the strips. `inner` gets those of one strip.
Loops cut_loop(Schedule& sch, const Loops& loops, const StripCut& cut, Loops& inner) {
  inner = slice(loops, cut.depth + 1);
  if (cut.plan.height == 1) return slice(loops, 0, cut.depth + 1);
  const Loops parts = sch.split(loops[cut.depth], {{}, cut.plan.height});
  inner.insert(inner.begin(), parts[1]);
  return concat(slice(loops, 0, cut.depth), {parts[0]});
}

/// Where the lines of an image are open, a strip keeps its number of lines if they are longer than
/// was guessed, so that the halo keeps its share.
Expr tiles_per_strip(const StripCut& cut, const TileShape& tile) {
  const int64_t tiles = ceil_div(cut.plan.height, tile.rows);
  if (cut.line.as_int() || cut.attached.empty()) return tiles;
  const int64_t lines = ceil_div(cut.plan.height, std::max<int64_t>(estimate(cut.line), 1));
  return maximum(ceil_div(cut.line * lines, tile.rows), tiles);
}

/// Whether some access does not go on in the next row about where it left off.
bool has_distant_rows(const Schedule& sch, const BlockRef& block, const Loops& loops) {
  if (loops.size() < 2) return false;
  const LoopView view = view_of(sch, block);
  const auto step = [&](const Expr& access, const LoopRef& loop) {
    const std::optional<Polynomial> stride = inner_stride_of(access, loop.var, view.context);
    return stride ? estimate(stride->to_expr()) : INT32_MAX;
  };
  return std::ranges::any_of(concat(loads_in(view.value), {view.target}), [&](const Expr& access) {
    return step(access, loops.back()) > kMaxShuffledStride ||
           step(access, loops.end()[-2]) > 2 * likely_trip_count(sch, {loops.back()}) ||
           (loops.size() > 2 && step(access, loops.end()[-3]) >
                                    2 * likely_trip_count(sch, slice(loops, loops.size() - 2)));
  });
}

/// A single row of results has nothing to cut, so its tiles become a loop around it.
Loops with_tiles_outside(Schedule& sch, const Loops& loops, const TileShape& tile) {
  const Loops parts = sch.split(loops.back(), {{}, tile.columns()});
  const Loops order = {parts[0], loops.end()[-2], parts[1]};
  sch.reorder(order);
  return concat(slice(loops, 0, loops.size() - 2), order);
}

}  // namespace

void schedule_tiled_root(Stages& stages, TiledReduction tiled) {
  const BlockRef& root = tiled.epilogue;
  TiledReduction blocked = tiled;
  blocked.problem = within_depth_block(tiled.problem, stages.context());
  TileShape tile = stages.tile_for(blocked);
  stages.pack(tiled, tile);
  tile = with_depth_blocks(tile, stages.sch, tiled, stages.context());
  Loops loops = own_loops(stages.sch, root);
  if (!tiled.is_contraction && tile.block_terms == 0 && !stages.stages_before(root).empty() &&
      max_trip_count(stages.sch, slice(loops, 0, loops.size() - 1)) == 1 &&
      max_trip_count(stages.sch, {loops.back()}) > tile.columns())
    loops = with_tiles_outside(stages.sch, loops, tile);
  const size_t rows = loops.size() - 2;
  // Cutting further out would take a contraction's rows, and so its reuse, out of the model.
  StripCut cut;
  if (tiled.is_contraction) {
    cut = plan_cut(stages, root, loops, rows, stages.stages_before(root), &tile);
  } else {
    cut = cheapest_cut(stages, root, loops, rows + 1, &tile);
  }
  const double cycles = stages.cycles_of(concat({root}, cut.attached));
  const bool cuts_rows = cut.depth == rows && std::isfinite(cut.plan.cycles);
  Expr strip_tiles = cuts_rows ? tiles_per_strip(cut, tile) : Expr();
  if (tile.block_terms > 0 && tiled.is_contraction && cut.attached.empty())
    strip_tiles = ceil_div(std::min(tiled.problem.rows, stages.context().choices.tiles.block_rows),
                           tile.rows);
  const TileLoops tiles = stages.apply_tile(tiled, tile, strip_tiles);
  Loops tasks = tiles.strips;
  Loops inner;
  if (cut.attached.empty()) {
    tasks = concat(tasks, tiles.tiles);
  } else {
    if (!cuts_rows) tasks = cut_loop(stages.sch, tasks, cut, inner);
    attach_producers(stages, root, cut, tasks.back());
  }
  share_among_threads(stages.sch, tasks, cycles, stages.context());
}

Loops cut_into_strips(Stages& stages, const BlockRef& root, const Loops& loops) {
  if (stages.stages_before(root).empty()) return loops;
  const StripCut cut = cheapest_cut(stages, root, loops, loops.size(), nullptr);
  if (cut.attached.empty()) return loops;
  Loops inner;
  Loops tasks = cut_loop(stages.sch, loops, cut, inner);
  attach_producers(stages, root, cut, tasks.back());
  return tasks;
}

void schedule_elementwise_root(Stages& stages, const BlockRef& block) {
  const RuleContext& context = stages.context();
  const Loops loops = order_by_output(stages.sch, block);
  // The vectors need a loop, and a table needs its own.
  const size_t kept = std::min(loops.size(), table_loops(stages.sch, block).size() + 1);
  const StripCut cut = stages.stages_before(block).empty()
                           ? StripCut()
                           : cheapest_cut(stages, block, loops, loops.size() - kept, nullptr);
  const double cycles = stages.cycles_of(concat({block}, cut.attached));
  if (!cut.attached.empty()) {
    Loops inner;
    const Loops tasks = cut_loop(stages.sch, loops, cut, inner);
    stages.apply_elementwise(block, inner);
    attach_producers(stages, block, cut, tasks.back());
    share_among_threads(stages.sch, tasks, cycles, context);
    return;
  }
  const double elements = instances(stages.sch, block);
  const bool jumps = has_distant_rows(stages.sch, block, loops);
  const Loops tasks = stages.apply_elementwise(block, loops);
  if (tasks.empty()) return;
  const double row_length = elements / static_cast<double>(likely_trip_count(stages.sch, tasks));
  const LoopRef rows = share_among_threads(stages.sch, tasks, cycles, context);
  // The hardware follows long runs by itself, but not short ones that lie apart.
  const auto ahead = static_cast<double>(context.choices.elementwise.elements_ahead);
  if (jumps && row_length < ahead)
    stages.sch.annotate(rows, "prefetch_ahead",
                        static_cast<int64_t>(ahead / std::max(row_length, 16.0)));
}

}  // namespace tw

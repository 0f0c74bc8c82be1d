// The order in which the rules apply, and how stages come to share loops.

#include "rules/rules.h"

#include <set>

#include "arith/estimate.h"
#include "ir/usage.h"
#include "rules/elementwise.h"
#include "rules/inlining.h"
#include "rules/lanes.h"
#include "rules/packing.h"
#include "rules/patterns.h"
#include "rules/register_tile.h"
#include "rules/threads.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// How much more work a stage may do to run inside its consumer's loops. A copy may repeat more.
constexpr double kMaxRecompute = 1.35;
constexpr double kMaxRecopy = 2.1;
/// With this many rows to a strip, fetching large weights once per strip costs next to nothing.
constexpr int64_t kRowsToHideWeights = 224;

class Scheduler {
 public:
  Scheduler(const Function& func, const Target& target, const std::vector<Buffer>& constants)
      : state_{Schedule(func)}, target_(target), constants_(constants) {}

  Schedule run() {
    inline_producers(sch());
    factor_reductions(sch());
    for (const BlockRef& block : sch().get_blocks()) normalize(block);
    for (const BlockRef& block : latest_first()) {
      if (state_.done.contains(block.id)) continue;
      if (!attempt(state_, [&] { return schedule_root(block); })) schedule_anything(block);
    }
    return sch();
  }

 private:
  struct State {
    Schedule sch;
    std::set<int64_t> done;
  };

  Schedule& sch() { return state_.sch; }

  std::vector<BlockRef> latest_first() {
    std::vector<BlockRef> blocks = sch().get_blocks();
    std::ranges::reverse(blocks);
    return blocks;
  }

  void normalize(const BlockRef& block) {
    const std::optional<Stage> stage = match_stage(sch().get(block));
    if (!stage || !stage->reduction || !stage->is_dense()) return;
    attempt(state_, [&] {
      const TiledReduction tiled = normalize_reduction(sch(), block, target_.shape, constants_);
      tiled_[tiled.epilogue.id] = tiled;
      return true;
    });
  }

  const TiledReduction* tiled_by(const BlockRef& epilogue) const {
    const auto found = tiled_.find(epilogue.id);
    return found == tiled_.end() ? nullptr : &found->second;
  }

  /// The unscheduled stages that lead to `block`, latest first. An epilogue stands for its
  /// reduction.
  std::vector<BlockRef> upstream_of(const BlockRef& block) {
    std::vector<BlockRef> found = {block};
    for (size_t i = 0; i < found.size(); ++i) {
      for (const BlockRef& producer : sch().get_producers(found[i])) {
        if (!state_.done.contains(producer.id)) push_unique(found, producer);
      }
    }
    for (const auto& [id, tiled] : tiled_) std::erase(found, tiled.reduction);
    return filter(latest_first(),
                  [&](const BlockRef& other) { return other != block && contains(found, other); });
  }

  double work_of(const BlockRef& block) {
    const TiledReduction* tiled = tiled_by(block);
    return tiled != nullptr ? instances(sch(), tiled->reduction) / (tiled->is_contraction ? 8 : 1)
                            : instances(sch(), block);
  }

  /// The bytes of the stages' results, per iteration of `loops`.
  double bytes_per_step(const std::vector<BlockRef>& blocks, const Loops& loops) {
    double bytes = 0;
    for (const BlockRef& block : blocks) {
      const std::optional<Stage> stage = match_stage(sch().get(block));
      if (stage)
        bytes += static_cast<double>(estimate(stage->buffer.size() * stage->buffer->type.bytes()));
    }
    return std::max(
        1.0,
        bytes / std::max(1.0, static_cast<double>(estimate(product(extents_of(sch(), loops))))));
  }

  TileShape tile_for(const TiledReduction& tiled) {
    const Loops loops = own_loops(sch(), tiled.epilogue);
    TileProblem problem = tiled.problem;
    problem.rows = std::max<int64_t>(estimate(sch().get(loops[loops.size() - 2]).range.extent), 1);
    problem.columns = std::max<int64_t>(estimate(sch().get(loops.back()).range.extent), 1);
    return tiled.is_contraction ? contraction_tile(problem, target_.shape)
                                : window_tile(problem, target_.shape);
  }

  TileLoops apply_tile(const TiledReduction& tiled, const TileShape& tile, int64_t strip_rows) {
    if (tiled.is_contraction) {
      for (const BlockRef& copy : pack_operands(sch(), tiled, tile, target_, constants_))
        state_.done.insert(copy.id);
    }
    state_.done.insert({tiled.reduction.id, tiled.epilogue.id});
    return tile_reduction(sch(), tiled, tile, strip_rows);
  }

  /// Moves a stage into `loop` and schedules it there, unless that repeats too much of its work.
  bool attach(const BlockRef& block, const LoopRef& loop) {
    return attempt(state_, [&] {
      const std::optional<Stage> stage = match_stage(sch().get(block));
      if (!stage || stage->reduction) return false;
      const TiledReduction* tiled = tiled_by(block);
      const double before = instances(sch(), block);
      sch().compute_at(block, loop, true);
      if (instances(sch(), block) > before * (tiled == nullptr ? kMaxRecopy : kMaxRecompute))
        return false;
      if (tiled != nullptr) {
        apply_tile(*tiled, tile_for(*tiled), 0);
      } else {
        vectorize_elementwise(sch(), block, order_by_output(sch(), block), target_.shape);
        state_.done.insert(block.id);
      }
      return true;
    });
  }

  bool attach_all(const std::vector<BlockRef>& blocks, const LoopRef& loop) {
    return std::ranges::all_of(blocks, [&](const BlockRef& block) { return attach(block, loop); });
  }

  /// Even strips of at most `most` rows, in whole `unit`s. Their number suits the threads.
  int64_t strip_size(const Expr& rows, int64_t most, int64_t unit, bool for_threads) const {
    const int64_t units = std::max<int64_t>(most / unit, 1);
    if (!rows.as_int()) return units * unit;
    const int64_t total = std::max<int64_t>(ceil_div(*rows.as_int(), unit), 1);
    return ceil_div(total, round_up(ceil_div(total, units), for_threads ? target_.threads : 1)) *
           unit;
  }

  /// Whether the loops are sure, or likely, to give each thread a task.
  bool fills_threads(const Loops& loops, double work) {
    const std::optional<int64_t> tasks = product(extents_of(sch(), loops)).as_int();
    return !is_worth_threads(work, target_) || !tasks || *tasks % target_.threads == 0 ||
           *tasks >= 4 * target_.threads;
  }

  int64_t rows_in_cache(double row_bytes) const {
    return static_cast<int64_t>(static_cast<double>(target_.shape.l2_bytes) / 2 / row_bytes);
  }

  bool schedule_tiled_root(const TiledReduction& tiled) {
    const std::vector<BlockRef> upstream = upstream_of(tiled.epilogue);
    const Loops loops = own_loops(sch(), tiled.epilogue);
    const Expr rows = sch().get(loops[loops.size() - 2]).range.extent;
    const TileShape tile = tile_for(tiled);
    const TileProblem& problem = tiled.problem;
    const int64_t element = problem.type.bytes();
    const double work = work_of(tiled.epilogue);

    const double operand_bytes = upstream.empty()
                                     ? static_cast<double>(problem.depth * element)
                                     : bytes_per_step(upstream, slice(loops, 0, loops.size() - 1));
    int64_t most = rows_in_cache(operand_bytes + static_cast<double>(problem.columns * element));
    if (problem.depth * problem.columns * element > target_.shape.l2_bytes / 2)
      most = std::max(most, kRowsToHideWeights);
    // Threads divide whichever is larger, the rows or the weights, and each reads all of the other.
    const bool divides_rows = problem.rows >= problem.columns && is_worth_threads(work, target_);
    const TileLoops tiles =
        apply_tile(tiled, tile, strip_size(rows, most, tile.rows, divides_rows));

    Loops tasks = concat(tiles.batch, {tiles.strip});
    bool has_attached = false;
    for (const BlockRef& block : fills_threads(tasks, work) ? upstream : std::vector<BlockRef>())
      has_attached |= attach(block, tiles.strip);
    if (tiled.is_contraction && !has_attached) tasks.push_back(tiles.panel);
    share_among_threads(sch(), tasks, work, target_);
    return true;
  }

  /// Runs every upstream stage inside the first `depth` loops of an element-wise block.
  bool schedule_around(const BlockRef& block, const Loops& loops, size_t depth,
                       const std::vector<BlockRef>& upstream) {
    Loops tasks = slice(loops, 0, depth);
    Loops inner = slice(loops, depth);
    double work = work_of(block);
    bool has_contraction = false;
    for (const BlockRef& other : upstream) {
      work += work_of(other);
      has_contraction |= tiled_by(other) != nullptr && tiled_by(other)->is_contraction;
    }
    if (has_contraction) {
      // A contraction needs many rows at a time to reuse its operands.
      const int64_t most = std::max<int64_t>(rows_in_cache(bytes_per_step(upstream, tasks)), 24);
      const Loops parts = sch().split(
          tasks.back(), {{}, strip_size(sch().get(tasks.back()).range.extent, most, 1, true)});
      tasks.back() = parts[0];
      inner.insert(inner.begin(), parts[1]);
    }
    if (!fills_threads(tasks, work)) return false;
    vectorize_elementwise(sch(), block, inner, target_.shape);
    if (!attach_all(upstream, tasks.back())) return false;
    share_among_threads(sch(), tasks, work, target_);
    return true;
  }

  bool schedule_root(const BlockRef& block) {
    if (const TiledReduction* tiled = tiled_by(block)) return schedule_tiled_root(*tiled);
    const std::optional<Stage> stage = match_stage(sch().get(block));
    if (!stage || stage->reduction) return false;
    state_.done.insert(block.id);
    const Loops loops = order_by_output(sch(), block);
    const std::vector<BlockRef> upstream = upstream_of(block);
    for (size_t depth = loops.size(); !upstream.empty() && depth-- > 1;) {
      if (attempt(state_, [&] { return schedule_around(block, loops, depth, upstream); }))
        return true;
    }
    const Loops tasks = vectorize_elementwise(sch(), block, loops, target_.shape);
    if (!tasks.empty()) share_among_threads(sch(), tasks, work_of(block), target_);
    return true;
  }

  /// The last rule. It keeps the loops as they are written, and runs the outermost on all threads.
  void schedule_anything(const BlockRef& block) {
    const Loops loops = own_loops(sch(), block);
    const std::vector<For> reducing =
        loops_feeding(sch().get(block).axes_of(AxisKind::Reduce),
                      map(loops, [&](const LoopRef& loop) { return sch().get(loop); }));
    for (size_t count = loops.size(); count > 0; --count) {
      if (attempt(state_, [&] {
            return share_among_threads(sch(), slice(loops, 0, count), work_of(block), target_).var;
          }))
        break;
    }
    if (!reducing.empty())
      attempt(state_, [&] { return sch().decompose_reduction(block, {reducing[0].var}).id != 0; });
  }

  State state_;
  const Target& target_;
  const std::vector<Buffer>& constants_;
  /// By the id of the epilogue.
  std::map<int64_t, TiledReduction> tiled_;
};

}  // namespace

Schedule auto_schedule(const Function& func, const Target& target,
                       const std::vector<Buffer>& constants) {
  return Scheduler(func, target, constants).run();
}

}  // namespace tw

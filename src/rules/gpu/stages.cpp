// The rules for element-wise work and for reductions that are no matrix products.

#include <bit>

#include "arith/estimate.h"
#include "ir/usage.h"
#include "rules/elementwise.h"
#include "rules/gpu/rules.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// The terms of a long sum that one block of threads takes.
constexpr int64_t kChunk = 32 * kBlockThreads;
/// About as many threads as keep a GPU busy.
constexpr int64_t kEnoughThreads = 8192;

/// Whether the terms of the largest operand lie side by side.
bool runs_along_memory(const Stage& stage) {
  const std::vector<Axis> axes = without_unit_axes(stage.reduce);
  const Exprs loads = axes.empty() ? Exprs() : loads_using(stage.term(), axes.back().var);
  if (loads.empty()) return false;
  const Expr largest =
      std::ranges::max(loads, {}, [](const Expr& load) { return estimate(load->buffer.size()); });
  return first_step(largest, axes.back().var, concat(stage.spatial, stage.reduce)) == 1;
}

/// Whether the threads of a block should share each result's terms.
bool is_cross_thread(const Stage& stage) {
  return stage.reduction && estimated_size(stage.reduce) >= kWarp &&
         (runs_along_memory(stage) || estimated_size(stage.spatial) < kWarp);
}

/// Puts the block's reduce loops inside the others.
LoopsByKind reduce_last(Schedule& sch, const BlockRef& block) {
  LoopsByKind own = own_loops_by_kind(sch, block);
  sch.reorder(concat(own.spatial, own.reduce));
  return own;
}

Objection try_rows(Schedule& sch, const BlockRef& root, const Blocks& upstream, Loops outer,
                   const Loops& inner, const RuleContext& context) {
  if (outer.empty())
    outer = {inner.empty() ? sch.add_unit_loop(root) : sch.add_unit_loop(inner[0])};
  std::vector<Loops> shared;
  int64_t length = 0;
  for (const BlockRef& block : upstream) {
    const Stage stage = stage_of(sch, block);
    if (stage.reduction && !is_cross_thread(stage)) continue;
    context.attempt(sch, block, "join its reader's launch", [&]() -> Objection {
      if (Objection why = move_into(sch, block, outer.back(), context.choices.gpu.most_repeats))
        return why;
      const LoopsByKind own = reduce_last(sch, block);
      if (stage.reduction && max_trip_count(sch, own.spatial) != 1)
        return "a row has several results";
      shared.push_back(stage.reduction ? own.reduce : own.spatial);
      if (stage.reduction)
        length = std::max(length, std::min(max_trip_count(sch, own.reduce), kChunk));
      return {};
    });
  }
  if (length == 0) return "no reduction runs along the row";
  const int64_t threads =
      std::clamp(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(length) / 2)), kWarp,
                 kBlockThreads);
  for (const Loops& loops : concat(shared, {inner})) {
    if (max_trip_count(sch, loops) > 1) share_loops(sch, loops, threads, context.choices.gpu);
  }
  sch.bind(fuse_loops(sch, outer), "blockIdx.x");
  context.chose(sch, root, fmt::format("{} threads to a row", threads));
  return {};
}

void unroll_if_short(Schedule& sch, const Loops& loops, const GpuChoices& choices) {
  for (size_t first = loops.size();
       first > 0 && max_trip_count(sch, slice(loops, first - 1)) <= choices.max_unrolled; --first)
    sch.unroll(loops[first - 1]);
}

/// For a sum that only another sum reads, as with the groups of a quantised product: the last
/// reduce loop of that one.
std::optional<LoopRef> step_that_reads(const Schedule& sch, const BlockRef& block) {
  const Blocks readers = sch.get_consumers(block);
  if (readers.size() != 1 || is_unscheduled(sch, readers[0])) return std::nullopt;
  const std::optional<Stage> reader = match_stage(sch.get(readers[0]));
  const Loops steps = own_loops_by_kind(sch, readers[0]).reduce;
  if (!reader || steps.empty() || !stage_of(sch, block).reduction) return std::nullopt;
  return steps.back();
}

}  // namespace

void share_loops(Schedule& sch, const Loops& loops, int64_t threads, const GpuChoices& choices) {
  split_for_threads(sch, loops, threads, [&](const Loops& parts) {
    sch.reorder({parts[1], parts[0]});
    sch.bind(parts[1], "threadIdx.x");
    if (max_trip_count(sch, {parts[0]}) <= choices.max_unrolled) sch.unroll(parts[0]);
  });
}

std::optional<BlockRef> split_long_reduction(Schedule& sch, const BlockRef& block,
                                             const RuleContext& context) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || !stage->reduction) return std::nullopt;
  const bool is_shared = is_cross_thread(*stage);
  const int64_t chunk = is_shared ? kChunk : kWarp;
  const int64_t threads = estimated_size(stage->spatial) * (is_shared ? kBlockThreads : 1);
  const std::optional<int64_t> length = product(axis_extents(stage->reduce)).as_int();
  // A symbolic length may be anything, and one block would be a bad place for a large one.
  if (length ? *length < 8 * chunk || threads >= kEnoughThreads
             : !is_shared || threads > kBlockThreads)
    return std::nullopt;
  std::optional<BlockRef> chunks;
  context.attempt(sch, block, "reduce in chunks", [&] {
    merge_reduce_axes(sch, block);
    const LoopRef terms = own_loops(sch, block).back();
    chunks = sch.rfactor(sch.split(terms, {{}, chunk})[0], is_shared ? -1 : 0, true);
  });
  return chunks;
}

bool schedule_by_rows(Schedule& sch, const BlockRef& root, const Blocks& upstream,
                      const RuleContext& context) {
  if (std::ranges::none_of(
          upstream, [&](const BlockRef& block) { return is_cross_thread(stage_of(sch, block)); }))
    return false;
  const Loops loops = order_by_output(sch, root, false);
  const size_t fewest = instances(sch, root) <= kChunk ? 0 : 1;
  for (size_t depth = loops.size() + 1; depth-- > fewest;) {
    if (context.attempt(sch, root, "give each row a block", [&] {
          return try_rows(sch, root, upstream, slice(loops, 0, depth), slice(loops, depth),
                          context);
        }))
      return true;
  }
  return false;
}

void schedule_by_elements(Schedule& sch, const BlockRef& root, const Blocks& upstream,
                          const RuleContext& context) {
  const Loops loops = order_by_output(sch, root);
  Loops outer = slice(loops, 0, loops.size() - table_loops(sch, root).size());
  const Loops cases = slice(loops, outer.size());
  if (outer.empty())
    outer = {cases.empty() ? sch.add_unit_loop(root) : sch.add_unit_loop(cases[0])};
  for (const LoopRef& loop : cases) sch.unroll(loop);
  std::vector<std::pair<BlockRef, LoopRef>> sums;
  const auto is_sum = [&](const BlockRef& block) {
    return contains(upstream, block) && stage_of(sch, block).reduction.has_value();
  };
  for (const BlockRef& block : upstream) {
    if (is_cross_thread(stage_of(sch, block))) continue;
    context.attempt(sch, block, "join its reader's launch", [&]() -> Objection {
      const LoopRef place = step_that_reads(sch, block).value_or(outer.back());
      if (Objection why = move_into(sch, block, place, context.choices.gpu.most_repeats))
        return why;
      const LoopsByKind own = reduce_last(sch, block);
      if (max_trip_count(sch, own.spatial) > context.choices.gpu.max_held)
        return "a thread would hold too much of it";
      for (const LoopRef& loop : own.spatial) sch.unroll(loop);
      if (std::ranges::none_of(sch.get_producers(block), is_sum))
        unroll_if_short(sch, own.reduce, context.choices.gpu);
      if (!own.reduce.empty()) sums.emplace_back(block, own.reduce[0]);
      return {};
    });
  }
  for (const auto& [block, first] : sums) sch.decompose_reduction(block, first);
  bind_to_grid(sch, outer);
  context.chose(sch, root, "a thread to an element");
}

}  // namespace tw

// A block that is no stage keeps its body as it is. The lanes of a vector are iterations of one of
// its independent loops, and each does just what its iteration did, in the same order:
//
//   for i in range(n):                        for i0 in range(n / 16):
//       x = X[i]; steps = 0                       x = X[16 of them]; steps = [0] * 16
//       while x < 4:                    =>        while any(x < 4):
//           x *= x; steps += 1                        where x < 4: x *= x; steps += 1
//
// Lowering gives each lane its own locals, and masks the lanes that a test or a loop has left.

#include "rules/cpu/last_rule.h"

#include <bit>

#include "arith/dependence.h"
#include "arith/region.h"
#include "ir/usage.h"
#include "rules/cpu/chunks.h"
#include "rules/cpu/lane_cost.h"
#include "rules/cpu/strips.h"
#include "rules/cpu/threads.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// The block's own loops that carry nothing from one iteration to another.
Loops independent_loops(const Schedule& sch, const BlockRef& block) {
  const OwnNest nest = Site(sch.func(), "parallel", block).own_nest();
  std::vector<Var> found = nest.vars();
  for (const Buffer& buffer : found.empty() ? std::vector<Buffer>() : sch.writes(block)) {
    const std::vector<Var> free = loops_without_dependence(buffer, nest.loops, context_at(nest.path));
    std::erase_if(found, [&](const Var& var) { return !contains(free, var); });
  }
  return map(found, [](const Var& var) { return LoopRef{var}; });
}

/// Whether `inner` jumps from row to row of an array that `along` runs through.
bool crosses_rows(const Schedule& sch, const BlockRef& block, const LoopRef& along,
                  const LoopRef& inner, const RuleContext& context) {
  const Site site(sch.func(), "reorder", block);
  const Analyzer known = site.context().keeping_unit_loops();
  const auto crosses = [&](const Buffer& buffer) {
    return std::ranges::any_of(accesses_to(buffer, site.stmt()), [&](const Access& access) {
      const Expr element = buffer[access.indices];
      return uses(element, inner.var) && inner_stride_of(element, along.var, known) == 1 &&
             stride_of(element, inner.var, known) != 1;
    });
  };
  return likely_trip_count(sch, {inner}) > context.choices.elementwise.short_loop &&
         std::ranges::any_of(buffers_used(site.stmt()), crosses);
}

void vectorize_loop(Schedule& sch, const BlockRef& block, const LoopRef& loop, int64_t count,
                    const RuleContext& context) {
  const Loops before = own_loops(sch, block);
  const Loops inner = slice(before, index_of(before, loop) + 1);
  const bool streams = std::ranges::any_of(
      inner, [&](const LoopRef& other) { return crosses_rows(sch, block, loop, other, context); });
  const Loops parts = sch.split(loop, {{}, count});
  sch.reorder(concat(inner, streams ? parts : Loops{parts[1]}));
  sch.vectorize(parts[1]);
  context.chose(sch, block, fmt::format("as written, in vectors of {}", count));
}

/// Returns what an instance of the block then costs.
double vectorize_cheapest_loop(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const LastRuleChoices& choices = context.choices.last_rule;
  const Loops own = own_loops(sch, block);
  const Loops free = independent_loops(sch, block);
  const Stmt body = sch.get(block).body;
  const bool is_chained = has_loops(body) || (!own.empty() && !contains(free, own.back()));
  if (own.empty()) return 0;
  const double scalar = lane_cost(sch, block, own.back(), is_chained, choices).scalar;
  if (!blocks_in(body).empty()) return scalar / context.cpu().lanes(kFloat32);
  double lowest = scalar;
  std::optional<std::pair<LoopRef, int64_t>> best;
  for (const LoopRef& loop : free) {
    const LaneCost cost = lane_cost(sch, block, loop, is_chained, choices);
    const int64_t most =
        context.cpu().lanes(kFloat32) * (is_chained && cost.own == 0 ? choices.chained_vectors : 1);
    const auto length = static_cast<uint64_t>(std::max<int64_t>(max_trip_count(sch, {loop}), 1));
    const int64_t count = std::min(static_cast<int64_t>(std::bit_floor(length)), most);
    const double price = cost.per_lane(std::min(count, likely_trip_count(sch, {loop})));
    if (count > 1 && price <= lowest) std::tie(best, lowest) = std::pair(std::pair(loop, count), price);
  }
  if (!best) {
    context.log.refused(sch.get(block).name, "use vectors",
                        free.empty() ? "each iteration of its loops may need the one before"
                                     : "each lane would have to load its own elements");
    context.log.note_miss();
    return scalar;
  }
  const auto steps = [&] { vectorize_loop(sch, block, best->first, best->second, context); };
  return context.attempt(sch, block, "vectorize a loop", steps) ? lowest : scalar;
}

/// The independent loops that the nest starts with. If it starts with none, each thread gets one
/// long run of an inner one, as of the columns of a scan.
Loops loops_to_share(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const Loops own = own_loops(sch, block);
  const Loops free = filter(independent_loops(sch, block), [&](const LoopRef& loop) {
    return sch.get(loop).kind == LoopKind::Serial;
  });
  Loops leading = {own.begin(), std::ranges::mismatch(own, free).in1};
  const int64_t threads = context.target.threads;
  if (free.size() == leading.size() || threads == 1 || likely_trip_count(sch, leading) >= threads)
    return leading;
  const LoopRef& inner = free[leading.size()];
  if (likely_trip_count(sch, {inner}) < threads * context.choices.elementwise.short_loop)
    return leading;
  context.attempt(sch, block, "share an inner loop", [&] {
    const LoopRef runs = sch.split(inner, {threads, {}})[0];
    sch.reorder(concat({runs}, slice(own, leading.size(), index_of(own, inner))));
    leading.push_back(runs);
  });
  return leading;
}

void schedule_nest(Stages& stages, const BlockRef& block) {
  const RuleContext& context = stages.context();
  Schedule& sch = stages.sch;
  stages.mark_done(block);
  const double count = instances(sch, block);
  const double cycles = count * vectorize_cheapest_loop(sch, block, context) / 2;
  Loops tasks = loops_to_share(sch, block, context);
  if (const Loops reducing = own_loops_by_kind(sch, block).reduce; !reducing.empty()) {
    context.attempt(sch, block, "hoist its init", [&] {
      const BlockRef init = sch.decompose_reduction(block, reducing[0]);
      stages.mark_done(init);
    });
  }
  if (tasks.empty()) return;
  stages.attempt(block, "cut it into strips", [&] { tasks = cut_into_strips(stages, block, tasks); });
  for (; !tasks.empty(); tasks.pop_back()) {
    const auto steps = [&] { share_among_threads(sch, tasks, cycles, context); };
    if (context.attempt(sch, block, "share its loops among threads", steps)) return;
  }
}

}  // namespace

void schedule_as_written(Stages& stages, const BlockRef& block) {
  std::optional<BlockRef> part;
  stages.attempt(block, "sum in chunks", [&] { part = sum_in_chunks(stages.sch, block); });
  schedule_nest(stages, block);
  if (part) schedule_nest(stages, *part);
}

}  // namespace tw

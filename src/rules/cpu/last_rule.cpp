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
    const std::vector<Var> free =
        loops_without_dependence(buffer, nest.loops, context_at(nest.path));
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

/// Steps that wait for each other run on several vectors at once, as far as the registers go.
int64_t vectors_at_once(const Stmt& body, const RuleContext& context) {
  const auto carried = std::ssize(buffers_written(body)) + std::ssize(buffers_allocated(body));
  const int64_t room = context.cpu().vector_registers / 2 / std::max<int64_t>(carried, 1);
  const int64_t most = context.choices.last_rule.chained_vectors;
  return has_loops(body) ? most / 2 : std::clamp<int64_t>(room, 1, most);
}

/// If the vectors' own loop is too short to give `count` chains, another independent one does.
void interleave_chains(Schedule& sch, const BlockRef& block, const Loops& free, int64_t count,
                       const RuleContext& context) {
  const Loops own = own_loops(sch, block);
  const auto outer = std::ranges::find_if(own.rbegin(), own.rend(), [&](const LoopRef& loop) {
    const std::optional<int64_t> extent = sch.get(loop).range.extent.as_int();
    return contains(free, loop) && extent && *extent % count == 0 &&
           *extent >= count * context.target.threads;
  });
  if (count < 2 || outer == own.rend()) return;
  context.attempt(sch, block, "run several chains at once", [&] {
    const LoopRef chains = sch.split(*outer, {{}, count})[1];
    sch.reorder(concat(slice(own, index_of(own, *outer) + 1, own.size() - 1), {chains}));
    sch.unroll(chains);
  });
}

/// Short scalar steps are unrolled, or the loop's own counting would show.
void unroll_scalar_steps(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const LastRuleChoices& choices = context.choices.last_rule;
  const LoopRef inner = own_loops(sch, block).back();
  if (has_loops(sch.get(block).body) || sch.get(block).init ||
      likely_trip_count(sch, {inner}) < choices.unrolled_steps * choices.unrolled_steps)
    return;
  context.attempt(sch, block, "unroll it",
                  [&] { sch.unroll(sch.split(inner, {{}, choices.unrolled_steps})[1]); });
}

/// Returns what an instance of the block then costs.
double vectorize_cheapest_loop(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const LastRuleChoices& choices = context.choices.last_rule;
  const Loops own = own_loops(sch, block);
  if (own.empty()) return 0;
  const Loops free = independent_loops(sch, block);
  const Stmt body = sch.get(block).body;
  const bool is_chained = has_loops(body) || free.size() < own.size();
  const double scalar = lane_cost(sch, block, own.back(), is_chained, choices).scalar;
  const auto is_vector = [](const For& loop) { return loop.kind == LoopKind::Vectorized; };
  const int64_t lanes = context.cpu().lanes(kFloat32);
  if (!blocks_in(body).empty() || has_loops(body, is_vector))
    return scalar / static_cast<double>(lanes);
  double lowest = scalar;
  std::optional<LoopRef> best;
  int64_t best_count = 0;
  int64_t best_most = 0;
  for (const LoopRef& loop : free) {
    const LaneCost cost = lane_cost(sch, block, loop, is_chained, choices);
    const int64_t most = lanes * (is_chained && cost.own == 0 ? vectors_at_once(body, context) : 1);
    const auto count = static_cast<int64_t>(std::bit_floor(
        static_cast<uint64_t>(std::clamp<int64_t>(max_trip_count(sch, {loop}), 1, most))));
    const double price = cost.per_lane(std::min({count, lanes, likely_trip_count(sch, {loop})}));
    if (count > 1 && price <= lowest)
      std::tie(best, best_count, best_most, lowest) = std::tuple(loop, count, most, price);
  }
  if (!best) {
    context.log.refused(sch.get(block).name, "use vectors",
                        free.empty() ? "each iteration of its loops may need the one before"
                                     : "each lane would have to load its own elements");
    context.log.note_miss();
    unroll_scalar_steps(sch, block, context);
    return scalar;
  }
  const auto steps = [&] { vectorize_loop(sch, block, *best, best_count, context); };
  if (!context.attempt(sch, block, "vectorize a loop", steps)) return scalar;
  if (!has_loops(body))
    interleave_chains(sch, block, free, best_most / std::max(best_count, lanes), context);
  return lowest;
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
  stages.attempt(block, "cut it into strips",
                 [&] { tasks = cut_into_strips(stages, block, tasks); });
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

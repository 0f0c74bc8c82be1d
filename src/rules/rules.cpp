#include "rules/rules.h"

#include "ir/traverse.h"
#include "rules/cpu/chunks.h"
#include "rules/cpu/strips.h"
#include "rules/cpu/threads.h"
#include "rules/gpu/rules.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// A CPU runs thread-bound loops serially, so the rules may treat them like any other.
Stmt unbind_threads(const Stmt& body) {
  return rewrite(body, [](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::ThreadBound) return stmt;
    return make_stmt(For{.var = loop->var,
                         .range = loop->range,
                         .annotations = loop->annotations,
                         .body = loop->body});
  });
}

bool schedule_stage(Stages& stages, const BlockRef& block, const Target& target) {
  if (const TiledReduction* tiled = stages.tiled_by(block)) {
    schedule_tiled_root(stages, *tiled, target);
    return true;
  }
  const std::optional<Stage> stage = match_stage(stages.sch.get(block));
  if (!stage || stage->reduction) return false;
  schedule_elementwise_root(stages, block, target);
  return true;
}

/// The fallback. It keeps the loops as they are written, and shares the outer ones among threads.
void schedule_anything(Schedule& sch, const BlockRef& block, const Target& target) {
  const double work = instances(sch, block);
  std::optional<BlockRef> part;
  attempt(sch, [&] { part = sum_in_chunks(sch, block); });
  const Loops loops = own_loops(sch, block);
  const Loops reducing = own_loops_by_kind(sch, block).reduce;
  for (size_t count = loops.size(); count > 0; --count) {
    if (attempt(sch, [&] { share_among_threads(sch, slice(loops, 0, count), work, target); }))
      break;
  }
  if (!reducing.empty()) attempt(sch, [&] { sch.decompose_reduction(block, reducing[0]); });
  if (part) attempt(sch, [&] { sch.compute_at(*part, reducing.back()); });
}

}  // namespace

Schedule auto_schedule(const Function& func, const Target& target,
                       const std::vector<Buffer>& constants) {
  if (target.gpu != nullptr) return schedule_for_gpu(func, *target.gpu, constants);
  Stages stages(func.with_body(unbind_threads(func.body)), target, constants);
  for (const BlockRef& block : latest_first(stages.sch)) {
    if (stages.is_done(block)) continue;
    if (!attempt(stages, [&] { return schedule_stage(stages, block, target); }))
      schedule_anything(stages.sch, block, target);
  }
  return stages.sch;
}

}  // namespace tw

#include "rules/rules.h"

#include "ir/traverse.h"
#include "rules/cpu/last_rule.h"
#include "rules/cpu/strips.h"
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

Objection schedule_stage(Stages& stages, const BlockRef& block) {
  if (const TiledReduction* tiled = stages.tiled_by(block)) {
    schedule_tiled_root(stages, *tiled);
    return {};
  }
  if (stage_of(stages.sch, block).reduction) return "it has no register tile";
  schedule_elementwise_root(stages, block);
  return {};
}

/// Schedules each root, with the producers that run inside it. Adds to `isolated` each reduction
/// that gets no register tile.
Schedule schedule_for_cpu(const Schedule& start, const RuleContext& context, Blocks& isolated) {
  Stages stages(start, context, isolated);
  for (const BlockRef& block : latest_first(stages.sch)) {
    if (stages.is_done(block)) continue;
    if (match_stage(stages.sch.get(block))) {
      if (stages.attempt(block, "apply a rule", [&] { return schedule_stage(stages, block); }))
        continue;
      context.log.note_miss();
      if (const TiledReduction* tiled = stages.tiled_by(block))
        push_unique(isolated, tiled->reduction);
    }
    schedule_as_written(stages, block);
  }
  return stages.sch;
}

}  // namespace

AutoSchedule auto_schedule(const Function& func, const Target& target,
                           const std::vector<Buffer>& constants, const Choices& choices) {
  Log log;
  std::vector<Buffer> known = constants;
  Choices own = choices;
  // Unrolled steps would only have more loads wait in memory.
  if (target.shape.loads_first) own.tiles.contraction_updates = own.tiles.window_updates = 0;
  const RuleContext context{target, own, known, log};
  if (target.gpu != nullptr) return {schedule_for_gpu(func, context), log};
  Schedule start(func.with_body(unbind_threads(func.body)));
  start.infer_blocks();
  Blocks isolated;
  Schedule sch = schedule_for_cpu(start, context, isolated);
  if (isolated.empty()) return {sch, log};
  // The floor: a copy costs the size of an operand, and a missed tile thirty times the product.
  log.forget_choices();
  log.chose(func.name, "fusion cost a reduction its tile, so its operands and result are copied");
  return {schedule_for_cpu(start, context, isolated), log};
}

}  // namespace tw

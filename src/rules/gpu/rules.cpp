#include "rules/gpu/rules.h"

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/inlining.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

bool is_bound(const Stmt& nest) {
  return has_loops(nest, [](const For& loop) { return loop.kind == LoopKind::ThreadBound; });
}

/// The blocks in `apart` keep launches of their own.
Objection schedule_stage(Schedule& sch, const BlockRef& block, Blocks apart,
                         const RuleContext& context) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage) return "it is neither one store nor a reduction with an init";
  std::erase(apart, block);
  const BlockRef root = stage->reduction ? sch.cache_write(block, 0, "local") : block;
  const Blocks upstream = upstream_of(sch, root, [&](const BlockRef& other) {
    return is_unscheduled(sch, other) && !contains(apart, other) && match_stage(sch.get(other));
  });
  if (!schedule_by_rows(sch, root, upstream, context))
    schedule_by_elements(sch, root, upstream, context);
  if (is_unscheduled(sch, block)) return "it does not fit in the launch that stores it";
  return {};
}

/// The fallback. Of the loops that a nest starts with, it binds those that can run in any order.
void schedule_anything(Schedule& sch, const Stmt& nest, Log& log) {
  const std::vector<Buffer> written = buffers_written(nest);
  const std::string name = written.empty() ? "" : written[0]->name;
  Loops all;
  for (const For* loop = nest.as<For>(); loop != nullptr; loop = loop->body.as<For>())
    all.push_back({loop->var});
  const Loops independent = filter(all, [&](const LoopRef& loop) {
    Schedule trial = sch;
    return log.attempt(trial, name, "share a loop", [&] { trial.parallel(loop); });
  });
  for (size_t count = independent.size(); count > 0; --count) {
    const Loops outer = slice(independent, 0, count);
    const Loops passed = filter(slice(all, 0, index_of(all, outer.back())),
                                [&](const LoopRef& loop) { return !contains(outer, loop); });
    const auto steps = [&] {
      sch.reorder(concat(outer, passed));
      bind_to_grid(sch, outer);
      log.chose(name, fmt::format("as written, with {} loops on threads", count));
    };
    if (log.attempt(sch, name, "bind its loops", steps)) return;
  }
}

}  // namespace

bool is_unscheduled(const Schedule& sch, const BlockRef& block) {
  return std::ranges::any_of(as_seq(sch.func().body).stmts, [&](const Stmt& nest) {
    const Block* sole = block_of_nest(nest);
    return sole != nullptr && sole->id == block.id && !is_bound(nest);
  });
}

void bind_to_grid(Schedule& sch, const Loops& loops) {
  const LoopRef all = fuse_loops(sch, loops);
  const int64_t count = std::clamp<int64_t>(
      sch.get(all).range.extent.as_int().value_or(kBlockThreads), 1, kBlockThreads);
  const Loops parts = sch.split(all, {{}, count < kWarp ? count : round_up(count, kWarp)});
  sch.bind(parts[0], "blockIdx.x");
  sch.bind(parts[1], "threadIdx.x");
}

void merge_reduce_axes(Schedule& sch, const BlockRef& block) {
  const Block old = sch.get(block);
  const std::vector<Axis> reduce = old.axes_of(AxisKind::Reduce);
  const Exprs merged = concat(axis_vars(old.axes_of(AxisKind::Spatial)),
                              {flatten_index(axis_vars(reduce), axis_extents(reduce))});
  sch.transform_block_layout(block, [&](const Exprs& axes) {
    return substitute(merged, zip_vars(axis_vars(old.axes), axes));
  });
}

int64_t first_step(const Expr& load, const Var& axis, const std::vector<Axis>& axes) {
  const Expr offset = load->buffer.offset(load->args);
  VarMap point = first_point(axes);
  const Expr start = substitute(offset, point);
  point[axis] = point.at(axis) + 1;
  return estimate(substitute(offset, point) - start);
}

Schedule schedule_for_gpu(const Function& func, const RuleContext& context) {
  Schedule sch(func);
  // Inlining a block would drop the bindings that it was given.
  if (!is_bound(func.body)) {
    sch.infer_blocks();
    inline_producers(sch, context);
  }
  for (const BlockRef& block : sch.get_child_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (is_unscheduled(sch, block) && stage && reuses_operands(*stage))
      context.attempt(sch, block, "tile it", [&] { return tile_contraction(sch, block, context); });
  }
  Blocks apart;
  for (const BlockRef& block : sch.get_child_blocks()) {
    if (!is_unscheduled(sch, block)) continue;
    if (const std::optional<BlockRef> chunks = split_long_reduction(sch, block, context))
      apart.push_back(*chunks);
  }
  for (const BlockRef& block : latest_first(sch)) {
    if (is_unscheduled(sch, block))
      context.attempt(sch, block, "give it a launch",
                      [&] { return schedule_stage(sch, block, apart, context); });
  }
  for (const Stmt& nest : as_seq(sch.func().body).stmts) {
    if (!is_bound(nest)) schedule_anything(sch, nest, context.log);
  }
  return sch;
}

}  // namespace tw

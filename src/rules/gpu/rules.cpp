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
  const std::optional<Transpose> turn =
      upstream.empty() ? match_transpose(*stage, context) : std::nullopt;
  if (turn && context.attempt(sch, block, "transpose it in squares",
                              [&] { tile_transpose(sch, block, *turn, context); }))
    return {};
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

void apply_to_tasks(Schedule& sch, decltype(schedule_tasks) rule, std::string_view action,
                    const RuleContext& context) {
  for (const Stmt& nest : as_seq(sch.func().body).stmts) {
    const For* loop = nest.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Parallel || is_bound(nest)) continue;
    context.log.attempt(sch, loop->var->name, action,
                        [&] { return rule(sch, {loop->var}, context); });
  }
}

/// What a kernel unpacks from its constants must not be stored with them.
void inline_unpacking(Schedule& sch, const RuleContext& context) {
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (!stage || stage->reduction || !stage->buffer->type.is_integer()) continue;
    const auto is_dot_product = [&](const BlockRef& reader) {
      const std::optional<Stage> sum = match_stage(sch.get(reader));
      return sum && is_dot(sum->term().op());
    };
    const auto is_constant = [&](const Buffer& each) { return contains(context.constants, each); };
    if (std::ranges::all_of(sch.reads(block), is_constant) &&
        std::ranges::any_of(sch.get_consumers(block), is_dot_product))
      context.attempt(sch, block, "inline it", [&] { sch.compute_inline(block); });
  }
}

void tile_product(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  // Dot products of words are the short inner sums of a quantised product.
  if (!is_unscheduled(sch, block) || !stage || !reuses_operands(*stage) ||
      is_dot(stage->term().op()))
    return;
  const int64_t parts = parts_to_split(*stage, context);
  if (parts == 1 || !context.attempt(sch, block, "tile it in parts",
                                     [&] { return tile_in_parts(sch, block, parts, context); }))
    context.attempt(sch, block, "tile it", [&] { return tile_contraction(sch, block, context); });
}

}  // namespace

bool is_unscheduled(const Schedule& sch, const BlockRef& block) {
  return std::ranges::any_of(as_seq(sch.func().body).stmts, [&](const Stmt& nest) {
    const Block* sole = block_of_nest(nest);
    return sole != nullptr && sole->id == block.id && !is_bound(nest);
  });
}

void split_for_threads(Schedule& sch, const Loops& loops, int64_t threads,
                       const std::function<void(const Loops& parts)>& bind) {
  const Schedule before = sch;
  try {
    bind(sch.split(fuse_loops(sch, loops), {{}, threads}));
    return;
  } catch (const ScheduleError&) {
    sch = before;
  }
  int64_t count = 1;
  for (size_t at = loops.size(); at-- > 0;) {
    const int64_t extent = sch.get(loops[at]).range.extent.as_int().value_or(0);
    int64_t part = threads / count;
    while (extent % part != 0) --part;
    count *= part;
    if (part != extent) break;
  }
  bind(sch.split(fuse_loops(sch, loops), {{}, count}));
}

void bind_to_grid(Schedule& sch, const Loops& loops) {
  const int64_t count = std::clamp<int64_t>(max_trip_count(sch, loops), 1, kBlockThreads);
  split_for_threads(sch, loops, count < kWarp ? count : round_up(count, kWarp),
                    [&](const Loops& parts) {
                      sch.bind(parts[0], "blockIdx.x");
                      sch.bind(parts[1], "threadIdx.x");
                    });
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
  apply_to_tasks(sch, schedule_tiled_tasks, "tile its tasks", context);
  // Inlining a block would drop the bindings that it was given.
  if (!is_bound(sch.func().body)) {
    sch.infer_blocks();
    inline_unpacking(sch, context);
    inline_producers(sch, context);
  }
  apply_to_tasks(sch, schedule_tasks, "give each task a block", context);
  for (const BlockRef& block : sch.get_child_blocks()) tile_product(sch, block, context);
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

#include "rules/gpu/tiles.h"

#include <numeric>

#include "arith/estimate.h"
#include "ir/gpu_hints.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// A thread's rows and columns come in runs that one load from shared memory can fetch.
constexpr int64_t kRun = 4;

Expr with_producers(const Schedule& sch, const Expr& e) {
  constexpr int kLargest = 200;
  std::map<Buffer, Stage> producers;
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (stage && !stage->reduction && stage->is_dense() &&
        loads_of(stage->value, stage->buffer).empty())
      producers.emplace(stage->buffer, *stage);
  }
  Expr whole = e;
  for (size_t round = 0; round < producers.size() && whole->weight < kLargest; ++round) {
    whole = rewrite(whole, [&](const Expr& part) {
      const auto found = part->buffer ? producers.find(part->buffer) : producers.end();
      return found != producers.end() ? found->second.value_at(part->args) : part;
    });
  }
  return whole;
}

}  // namespace

DealtLoops deal_tile(Schedule& sch, const LoopRef& rows, const LoopRef& columns,
                     const std::array<int64_t, 2>& tile, const ThreadGrid& grid) {
  const int64_t height = tile[0] / grid.y;
  const int64_t width = tile[1] / grid.x / grid.z;
  if (grid.instruction != nullptr) {
    const Loops down = sch.split(rows, {{}, height, grid.y});
    const Loops across = sch.split(columns, {{}, width / 2, grid.z, grid.x, 2});
    return {{down[0], across[0]}, {down[2], across[2], across[3]}, {down[1], across[1], across[4]}};
  }
  const int64_t tall = std::gcd(height, kRun);
  const int64_t wide = std::gcd(width, kRun);
  const Loops down = sch.split(rows, {{}, height / tall, grid.y, tall});
  const Loops across = sch.split(columns, {{}, width / wide, grid.x, wide});
  return {{down[0], across[0]}, {down[2], across[2]}, {down[1], down[3], across[1], across[3]}};
}

void bind_threads(Schedule& sch, const Loops& threads, const Loops& unrolled) {
  sch.bind(threads.front(), "threadIdx.y");
  if (threads.size() == 3) sch.bind(threads[1], "threadIdx.z");
  sch.bind(threads.back(), "threadIdx.x");
  for (const LoopRef& loop : unrolled) sch.unroll(loop);
}

void multiply_tiles(Schedule& sch, const Loops& outer, const DealtLoops& sums, const LoopRef& terms,
                    const ThreadGrid& grid) {
  const Loops steps =
      grid.instruction != nullptr ? sch.split(terms, {{}, grid.instruction->depth}) : Loops{terms};
  const Loops inner = concat(steps, sums.registers);
  sch.reorder(concat(concat(outer, sums.threads), inner));
  bind_threads(sch, sums.threads, inner);
  if (grid.instruction != nullptr) sch.annotate(steps[1], kTensorCores, 1);
}

void ask_for_prefetch(Schedule& sch, const LoopRef& steps, const Gpu& gpu) {
  // WGSL cannot ask for unrolling, so the next tiles might not stay in registers.
  if (gpu.language != Language::Wgsl && max_trip_count(sch, {steps}) > 1)
    sch.annotate(steps, kDoubleBuffer, 1);
}

Expr main_source(const Schedule& sch, const Expr& e) {
  const Exprs loads = loads_in(with_producers(sch, e));
  if (loads.empty()) return {};
  return std::ranges::max(loads, {},
                          [](const Expr& load) { return estimate(load->buffer.size()); });
}

DType operand_type(const Schedule& sch, const Expr& e) {
  return narrow_form(with_producers(sch, e)).type();
}

void fetch_together(Schedule& sch, const BlockRef& copy, const ThreadGrid& grid, const Gpu& gpu) {
  const Stage stage = stage_of(sch, copy);
  const Loops loops = own_loops(sch, copy);
  const Expr source = main_source(sch, stage.value);
  const auto is_contiguous_along = [&](const Var& axis) {
    return source && first_step(source, axis, stage.spatial) == 1;
  };
  std::vector<Var> axes = {stage.indices.end()[-2], stage.indices.back()};
  if (source && !is_contiguous_along(axes[1])) std::swap(axes[0], axes[1]);
  const Loops inner = map(
      axes, [&](const Var& axis) { return loops.at(index_of(axis_vars(stage.spatial), axis)); });
  sch.reorder(
      concat(filter(loops, [&](const LoopRef& loop) { return !contains(inner, loop); }), inner));

  // A thread takes a run of neighbours if one instruction may move them.
  int64_t run = 1;
  if (is_contiguous_along(axes[1]) && source->buffer->shape.back().as_int()) {
    const int64_t share = std::max<int64_t>(min_trip_count(sch, inner) / grid.count(), 1);
    run = std::gcd(std::max<int64_t>(gpu.move_bytes / source.type().bytes(), 1),
                   std::gcd(share, min_trip_count(sch, {inner[1]})));
  }
  const Loops parts = sch.split(sch.fuse(inner), {{}, grid.z, grid.y, grid.x, run});
  const Loops threads = {parts[2], parts[1], parts[3]};
  sch.reorder(concat(threads, {parts[0], parts[4]}));
  bind_threads(sch, threads, {parts[0], parts[4]});
}

}  // namespace tw

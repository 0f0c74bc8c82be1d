// A load from the device's memory takes hundreds of cycles. So a marked loop
//
//   for step:  fill(step); barrier; work(step); barrier
//
// fetches the next tiles into registers before its work, and stores them after it:
//
//   fetch(0); store(0); barrier
//   for step:  fetch(step + 1); work(step); store(step + 1); barrier
//
// Steps take turns between two halves of each tile. If those do not fit, there is one, and a second
// barrier before the store.

#include "arith/scope.h"
#include "ir/gpu_hints.h"
#include "ir/scopes.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

struct SplitFill {
  Buffer tile;
  Buffer registers;
  Stmt fetch;
  Stmt store;
};

/// Nothing, unless it is one store to shared memory, from what the loop leaves alone.
std::optional<SplitFill> split_fill(const Stmt& fill, const For& loop, const Gpu& gpu) {
  const std::vector<Store> stores = stores_in(fill);
  if (stores.size() != 1 || !is_shared(stores[0].buffer)) return {};
  for (const Buffer& source : buffers_read(fill)) {
    if (contains(buffers_written(loop.body), source)) return {};
  }
  const Path path = find_path(fill, [](const Stmt& stmt) { return stmt.as<Store>() != nullptr; });
  std::vector<For> loops;
  for (const Stmt& stmt : path) {
    const For* around = stmt.as<For>();
    if (around != nullptr && around->kind != LoopKind::Unrolled) return {};
    if (around != nullptr) loops.push_back(*around);
  }
  const Store& store = stores[0];
  const Buffer registers(store.buffer->name + "_next", store.buffer->type, {iterations_of(loops)},
                         gpu.move_bytes > 0 ? kPackedLocal : "local");
  const Exprs place = {position_in(loops)};
  return SplitFill{
      store.buffer, registers,
      replace(fill, path.back(), make_stmt(Store{registers, place, store.value})),
      replace(fill, path.back(), make_stmt(Store{store.buffer, store.indices, registers[place]}))};
}

bool have_room_twice(const std::vector<SplitFill>& fills, const std::vector<Buffer>& shared,
                     const Gpu& gpu) {
  int64_t bytes = 0;
  for (const Buffer& buffer : concat(shared, map(fills, std::mem_fn(&SplitFill::tile))))
    bytes += round_up(bytes_on_chip(buffer), 16);
  return bytes <= gpu.shared_bytes;
}

/// Null if the loop has another form.
Stmt pipeline(For loop, const Stmt& elsewhere, const Gpu& gpu, std::vector<Buffer>& shared) {
  Seq work = as_seq(loop.body);
  const auto wait = std::ranges::find_if(work.stmts, is_barrier);
  if (wait == work.stmts.end()) return {};
  const Stmt barrier = make_barrier(covers_device_memory(*wait->as<Block>()));
  std::vector<SplitFill> fills;
  std::vector<Stmt> others;
  for (const Stmt& part : std::span(work.stmts.begin(), wait)) {
    if (std::ranges::all_of(buffers_used(part), is_local)) {
      others.push_back(part);
      continue;
    }
    const std::optional<SplitFill> fill = split_fill(part, loop, gpu);
    // The tile must have no other writer, and no user outside the loop.
    if (!fill || std::ranges::count(stores_in(loop.body), fill->tile, &Store::buffer) != 1 ||
        contains(buffers_used(elsewhere), fill->tile))
      return {};
    fills.push_back(*fill);
  }
  if (fills.empty()) return {};
  work.stmts = concat(others, {wait + 1, work.stmts.end()});
  if (!work.stmts.empty() && is_barrier(work.stmts.back())) work.stmts.pop_back();

  const bool has_halves = have_room_twice(fills, shared, gpu);
  Stmt reader = make_stmt(std::move(work));
  for (SplitFill& fill : has_halves ? std::span(fills) : std::span<SplitFill>()) {
    const Buffer both = fill.tile.reshaped({fill.tile.size() * 2});
    const auto in_half = [&](const Exprs& at) {
      return Exprs{loop.var % 2 * fill.tile.size() + at[0]};
    };
    fill.store = redirect(fill.store, fill.tile, both, in_half);
    reader = redirect(reader, fill.tile, both, in_half);
    std::ranges::replace(shared, fill.tile, both);
  }
  const auto for_step = [&](Stmt SplitFill::* part, const Expr& step) {
    const Stmt all = fresh_copy(make_seq(map(fills, std::mem_fn(part))));
    return make_stmt(If{lt(step, loop.range.extent), substitute(all, {{loop.var, step}})});
  };
  loop.body =
      make_seq({for_step(&SplitFill::fetch, loop.var + 1), reader, has_halves ? Stmt() : barrier,
                for_step(&SplitFill::store, loop.var + 1), barrier});
  return make_stmt(Seq{
      map(fills, std::mem_fn(&SplitFill::registers)),
      {for_step(&SplitFill::fetch, 0), for_step(&SplitFill::store, 0), barrier, make_stmt(loop)}});
}

}  // namespace

Stmt prefetch_tiles(const Stmt& body, const Gpu& gpu, std::vector<Buffer>& shared) {
  return rewrite(body, [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || !loop->annotations.contains(kDoubleBuffer)) return stmt;
    const Stmt result = pipeline(*loop, replace(body, stmt, make_seq({})), gpu, shared);
    return result ? result : stmt;
  });
}

}  // namespace tw

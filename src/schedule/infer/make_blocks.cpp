#include "arith/dependence.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/passes.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// Whether some nest inside fills vectors by itself. If none does, the lanes of a vector had better
/// be iterations of a loop around all of it.
bool has_long_nest(const Stmt& stmt, const Surroundings& around) {
  constexpr int64_t kLongLoop = 16;
  const For* loop = stmt.as<For>();
  if (loop == nullptr) {
    return std::ranges::any_of(children(stmt),
                               [&](const Stmt& child) { return has_long_nest(child, around); });
  }
  const PerfectNest nest = perfect_nest(stmt, around);
  const bool is_long = !nest.loops.empty() && !has_loops(nest.body) &&
                       loop->range.extent.as_int().value_or(kLongLoop) >= kLongLoop;
  const auto is_apart = [&](const Buffer& buffer) {
    return is_independent(buffer, *loop, around.known);
  };
  return (is_long && (std::ranges::all_of(buffers_written(loop->body), is_apart) ||
                      as_reductions(nest, around))) ||
         has_long_nest(loop->body, around.inside(*loop));
}

/// How many of the outer loops stay around the others: up to the last that an extent depends on.
size_t count_ragged(const std::vector<For>& loops) {
  size_t count = 0;
  for (size_t at = 0; at < loops.size(); ++at) {
    const auto depends = [&](const For& inner) { return uses(inner.range.extent, loops[at].var); };
    if (std::ranges::any_of(loops, depends)) count = at + 1;
  }
  return count;
}

Stmt around_blocks(const std::vector<For>& loops, const Stmt& body, Surroundings around) {
  for (const For& loop : loops) around = around.inside(loop);
  return as_block(loops, make_blocks(body, around));
}

/// Whether one of the nest's loops is independent, however the others run.
bool has_free_loop(const std::vector<For>& loops, const Analyzer& known) {
  std::vector<Var> free = loop_vars(loops);
  for (const Buffer& buffer : buffers_written(loops.back().body)) {
    const std::vector<Var> own = loops_without_dependence(buffer, loops, known);
    std::erase_if(free, [&](const Var& var) { return !contains(own, var); });
  }
  return !free.empty();
}

Stmt blocks_of_nest(const PerfectNest& nest, const Surroundings& around) {
  if (const size_t ragged = count_ragged(nest.loops); ragged > 0) {
    const Stmt rest = wrap_in_loops(slice(nest.loops, 1), nest.body);
    return around_blocks({nest.loops[0]}, rest, around);
  }
  if (has_loops(nest.body)) {
    return has_long_nest(nest.body, nest.inner) ? around_blocks(nest.loops, nest.body, around)
                                                : as_block(nest.loops, nest.body);
  }
  // Outer loops that carry more than accumulators, as time does, stay around a reduction.
  Surroundings inner = around;
  for (size_t outer = 0; outer < nest.loops.size(); ++outer) {
    const PerfectNest rest{slice(nest.loops, outer), nest.body, nest.inner};
    if (outer > 0 && !has_long_nest(wrap_in_loops(rest.loops, rest.body), inner)) break;
    if (const std::optional<Stmt> blocks = as_reductions(rest, inner))
      return outer == 0 ? *blocks : as_block(slice(nest.loops, 0, outer), *blocks);
    // So they do around loops that are independent only within one step, as in y[i + k] += ...
    if (outer > 0 && !has_free_loop(nest.loops, around.known) &&
        has_free_loop(rest.loops, inner.known))
      return as_block(slice(nest.loops, 0, outer), as_block(rest.loops, nest.body));
    inner = inner.inside(nest.loops[outer]);
  }
  return as_block(nest.loops, nest.body);
}

}  // namespace

Stmt as_block(const std::vector<For>& loops, const Stmt& body) {
  const std::vector<Buffer> written = buffers_written(body);
  Block block{.name = written.empty() ? "empty" : written.back()->name};
  VarMap axes;
  for (const For& loop : loops) {
    axes[loop.var] = make_index_var("v" + loop.var->name);
    block.axes.push_back({axes[loop.var], AxisKind::Spatial, loop.range});
  }
  block.body = substitute(body, axes);
  return fresh_copy(make_nest(block));
}

Stmt make_blocks(const Stmt& stmt, const Surroundings& around) {
  if (is_empty(stmt)) return stmt;
  if (stmt.as<Seq>() != nullptr)
    return map_children(stmt, [&](const Stmt& child) { return make_blocks(child, around); });
  const PerfectNest nest = perfect_nest(stmt, around);
  if (!nest.loops.empty()) return blocks_of_nest(nest, around);
  if (!has_long_nest(stmt, around)) return as_block({}, stmt);
  // A branch, or a loop that data bounds or ends. Inner blocks must not take it for their own.
  const For* loop = stmt.as<For>();
  const Surroundings inner = loop != nullptr ? around.inside(*loop) : around;
  const auto contents = [&](const Stmt& child) {
    return is_empty(child) ? child : as_block({}, make_blocks(child, inner));
  };
  const bool has_exit = loop != nullptr && exit_test(*loop) != nullptr;
  return as_block({}, map_children(stmt, [&](const Stmt& child) {
                    return has_exit ? map_children(child, contents) : contents(child);
                  }));
}

}  // namespace tw

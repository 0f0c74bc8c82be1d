#pragma once

// Small helpers that the passes share.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/launch.h"

namespace tw {

inline bool is_block_loop(const For& loop) { return block_axis(loop).has_value(); }
inline bool is_thread_loop(const For& loop) { return thread_axis(loop).has_value(); }

inline For bound_loop(const Var& var, const Expr& extent, const std::string& tag) {
  return {.var = var, .range = {0, extent}, .kind = LoopKind::ThreadBound, .thread = tag};
}

/// Wraps `body` in copies of the loops, the first outermost.
inline Stmt nest_of(const std::vector<For>& loops, Stmt body) {
  for (size_t i = loops.size(); i-- > 0;) {
    For loop = loops[i];
    loop.body = body;
    body = make_stmt(std::move(loop));
  }
  return body;
}

/// The position of the current iteration among all those of the loops, which start at zero.
inline Expr position_in(const std::vector<For>& loops) {
  Expr position = 0;
  for (const For& loop : loops) position = position * loop.range.extent + loop.var;
  return position;
}

inline Expr iterations_of(const std::vector<For>& loops) {
  return product(map(loops, [](const For& loop) { return loop.range.extent; }));
}

/// Whether the index is a multiple of `count` whatever its variables are.
inline bool is_multiple(const Polynomial& index, int64_t count) {
  return index.constant() % count == 0 && std::ranges::all_of(index.terms(), [&](const Term& term) {
           return term.coefficient % count == 0;
         });
}

inline std::vector<Store> stores_in(const Stmt& stmt) {
  std::vector<Store> stores;
  walk(stmt, [&](const Stmt& part) {
    if (const Store* store = part.as<Store>()) stores.push_back(*store);
  });
  return stores;
}

inline bool feeds(const For& loop, const Block& block, AxisKind kind) {
  return std::ranges::any_of(block.axes_of(kind),
                             [&](const Axis& axis) { return uses(axis.binding, loop.var); });
}

}  // namespace tw

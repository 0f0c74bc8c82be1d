#include "arith/dependence.h"
#include "arith/region.h"
#include "arith/scope.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

bool feeds_reduction(const For& loop) {
  return std::ranges::any_of(blocks_in(loop.body), [&](const Stmt& block) {
    return feeds(loop, *block.as<Block>(), AxisKind::Reduce);
  });
}

/// A bound loop promises that its iterations pass nothing to each other. Threads do have shared
/// memory in common, though, unless each fills it in the same way.
bool can_own(const For& loop, const Buffer& buffer, const Analyzer& context) {
  const auto is_same_for_all = [&](const Access& access) {
    return !access.is_write || !(uses(access.indices, loop.var) || uses(access.guard, loop.var));
  };
  if (loop.kind == LoopKind::ThreadBound && !feeds_reduction(loop) &&
      (!is_shared(buffer) || !thread_axis(loop) ||
       std::ranges::all_of(accesses_to(buffer, loop.body), is_same_for_all))) {
    return true;
  }
  return is_private_to_iterations(buffer, loop, context);
}

/// Scripts for other compilers count on a barrier in the middle of a thread loop. Run in order, as
/// the interpreter runs it, such a loop means something else.
void refuse_exchange(const For& loop, const Buffer& buffer) {
  walk(loop.body, [&](const Stmt& stmt) {
    bool is_written = false;
    for (const Stmt& part : as_seq(stmt).stmts) {
      if (is_written && contains(input_buffers(part), buffer) && !has_loop(stmt, is_thread_loop)) {
        fail(
            "the threads of loop '{}' may read elements of '{}' that others write in the same "
            "loop. "
            "End the loop after the writes, and bind another for the reads",
            loop.var->name, buffer->name);
      }
      is_written |= contains(buffers_written(part), buffer);
    }
  });
}

Stmt sink(const Stmt& stmt, const Buffer& buffer, const Analyzer& context) {
  const auto touches = [&](const Stmt& part) { return contains(buffers_used(part), buffer); };
  const auto loads_it = [&](const Expr& e) { return !loads_of(e, buffer).empty(); };
  const For* loop = stmt.as<For>();
  const Block* block = stmt.as<Block>();
  const bool stays = std::ranges::count_if(children(stmt), touches) != 1 ||
                     std::ranges::any_of(own_exprs(stmt), loads_it) ||
                     (block != nullptr && block->body.as<Store>() != nullptr) ||
                     (loop != nullptr && !can_own(*loop, buffer, context));
  if (!stays) {
    return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
      return touches(child) ? sink(child, buffer, inner) : child;
    });
  }
  if (loop != nullptr && thread_axis(*loop) && is_shared(buffer)) refuse_exchange(*loop, buffer);
  return make_stmt(Seq{{buffer}, {stmt}});
}

Stmt visit(const Stmt& stmt, const Analyzer& context) {
  Stmt result = map_children(stmt, context, visit);
  for (const Buffer& buffer : as_seq(result).buffers) {
    if (!is_local(buffer) && !is_shared(buffer)) continue;
    Seq rest = as_seq(result);
    std::erase(rest.buffers, buffer);
    result = sink(make_stmt(std::move(rest)), buffer, context);
  }
  return result;
}

}  // namespace

Stmt sink_temporaries(const Stmt& body) { return visit(body, {}); }

}  // namespace tw

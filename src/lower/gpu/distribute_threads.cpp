#include <bitset>

#include "arith/dependence.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// Whether it holds a barrier or a fill, which need every thread of the block.
bool needs_all(const Stmt& stmt) { return !blocks_in(stmt).empty(); }

/// Whether other threads work in it than the one that enters it.
bool is_divided(const Stmt& stmt) { return needs_all(stmt) || has_loop(stmt, is_thread_loop); }

/// The buffers through which one of the statements may disturb another thread in the other.
std::vector<Buffer> hazards(const Stmt& a, const Stmt& b) {
  if (!is_divided(a) && !is_divided(b)) return {};
  const auto between = [](const Stmt& writer, const Stmt& user) {
    const std::vector<Buffer> used = buffers_used(user);
    return filter(buffers_written(writer), [&](const Buffer& buffer) {
      return !is_local(buffer) && contains(used, buffer);
    });
  };
  return concat(between(a, b), between(b, a));
}

/// What the loop only writes, each iteration in elements of its own.
std::vector<Buffer> written_apart(const For& loop) {
  return filter(buffers_written(loop.body), [&](const Buffer& buffer) {
    return !contains(buffers_read(loop.body), buffer) && is_private_to_iterations(buffer, loop, {});
  });
}

/// Whether a barrier inside it follows all that it does.
bool is_settled(const Stmt& stmt) {
  if (const For* loop = stmt.as<For>()) return !is_thread_loop(*loop) && is_settled(loop->body);
  const std::vector<Stmt> parts = as_seq(stmt).stmts;
  if (stmt.as<Seq>() == nullptr || parts.empty()) return is_barrier(stmt) || parts.empty();
  return is_barrier(parts.back()) ||
         (is_settled(parts.back()) && is_settled(make_seq(slice(parts, 0, parts.size() - 1))));
}

/// Null if there is nothing to wait for.
Stmt barrier_between(const std::vector<Stmt>& earlier, const std::vector<Stmt>& later,
                     bool covers_device, const std::vector<Buffer>& harmless = {}) {
  const auto is_harmless = [&](const Buffer& buffer) { return contains(harmless, buffer); };
  for (const Stmt& a : filter(earlier, std::not_fn(is_settled))) {
    for (const Stmt& b : later) {
      if (!std::ranges::all_of(hazards(a, b), is_harmless)) return make_barrier(covers_device);
    }
  }
  return {};
}

Stmt insert_barriers(const Stmt& original, bool covers_device) {
  if (!is_divided(original)) return original;
  Stmt stmt = map_children(
      original, [&](const Stmt& child) { return insert_barriers(child, covers_device); });
  if (const Seq* seq = stmt.as<Seq>()) {
    Seq result{seq->buffers, {}};
    std::vector<Stmt> pending;
    for (const Stmt& next : seq->stmts) {
      if (const Stmt barrier = barrier_between(pending, {next}, covers_device)) {
        result.stmts.push_back(barrier);
        pending.clear();
      }
      result.stmts.push_back(next);
      pending.push_back(next);
    }
    return make_stmt(std::move(result));
  }
  if (stmt.as<For>() == nullptr || is_thread_loop(*stmt.as<For>())) return stmt;
  // The end of one iteration meets the start of the next.
  return map_children(stmt, [&](const Stmt& body) {
    const std::vector<Stmt> parts = as_seq(body).stmts;
    const auto first = std::ranges::find_if(parts, is_barrier);
    const auto last = std::find_if(parts.rbegin(), parts.rend(), is_barrier).base();
    return make_seq({body, barrier_between({last, parts.end()}, {parts.begin(), first},
                                           covers_device, written_apart(*stmt.as<For>()))});
  });
}

/// Whether threads may meet in an array of the device's memory.
bool meets_in_device_memory(const Stmt& body) {
  bool found = false;
  const auto note = [&](const Stmt& a, const Stmt& b, const std::vector<Buffer>& harmless = {}) {
    for (const Buffer& buffer : hazards(a, b))
      found |= !is_shared(buffer) && !contains(harmless, buffer);
  };
  walk(body, [&](const Stmt& stmt) {
    if (const For* loop = stmt.as<For>();
        loop != nullptr && !is_thread_loop(*loop) && is_divided(stmt))
      note(loop->body, loop->body, written_apart(*loop));
    const std::vector<Stmt> parts = is_divided(stmt) ? as_seq(stmt).stmts : std::vector<Stmt>();
    for (size_t i = 0; i < parts.size(); ++i) {
      for (size_t j = 0; j < i; ++j) note(parts[j], parts[i]);
    }
  });
  return found;
}

class Distributor {
 public:
  Distributor(const ThreadGroup& group, const Stmt& body) : group_(group) {
    walk(body, [&](const Stmt& stmt) {
      if (const Store* store = stmt.as<Store>()) push_unique(written_, store->buffer);
    });
  }

  /// All threads reach the result. Those for which `active` holds do the statement's work.
  Stmt visit(const Stmt& stmt, const Expr& active, std::bitset<3> bound) const {
    if (is_barrier(stmt)) return stmt;
    if (const Block* fill = stmt.as<Block>()) return visit(fill->body, true, {});
    if (!is_true(active) && !needs_all(stmt))
      return make_stmt(If{active, visit(stmt, true, bound)});
    if (!is_divided(stmt)) return make_stmt(If{is_first_thread(bound), stmt});
    const For* loop = stmt.as<For>();
    if (loop != nullptr && is_thread_loop(*loop)) {
      const size_t axis = thread_axis(*loop).value();
      const bool takes_all = loop->range.extent.as_int() == group_.size.at(axis);
      return visit(loop->body, takes_all ? active : active & lt(loop->var, loop->range.extent),
                   bound.set(axis));
    }
    require_steady_header(stmt);
    const auto differs = [&](const Expr& e) { return may_differ(e, active); };
    if (!needs_all(stmt) || std::ranges::none_of(own_exprs(stmt), differs))
      return map_children(stmt, [&](const Stmt& child) { return visit(child, active, bound); });
    if (const Let* let = stmt.as<Let>())
      return visit(substitute(let->body, {{let->var, let->value}}), active, bound);
    if (const If* branch = stmt.as<If>()) {
      return make_seq({visit(branch->then_case, active & branch->condition, bound),
                       branch->else_case
                           ? visit(branch->else_case, active & ~branch->condition, bound)
                           : Stmt()});
    }
    fail(
        "the threads of a block must wait for each other inside loop '{}', but its length may "
        "differ among them. Give it a fixed length, and test inside",
        loop->var->name);
  }

 private:
  /// Along an axis to which no loop around it is bound, a statement is left to the first thread.
  Expr is_first_thread(std::bitset<3> bound) const {
    Expr test = true;
    for (size_t axis = 0; axis < 3; ++axis) {
      if (!bound[axis] && group_.size[axis] > 1) test = test & eq(group_.index[axis], 0);
    }
    return test;
  }

  bool may_differ(const Expr& e, const Expr& active) const {
    return uses_any(e, {group_.index.begin(), group_.index.end()}) ||
           std::ranges::any_of(loads_in(e), [&](const Expr& load) {
             return !is_true(active) || contains(written_, load->buffer);
           });
  }

  /// Each thread evaluates the header for itself, perhaps after others have started on the body.
  static void require_steady_header(const Stmt& stmt) {
    for (const Expr& e : own_exprs(stmt)) {
      for (const Expr& load : loads_in(e)) {
        if (!contains(buffers_written(stmt), load->buffer)) continue;
        fail(
            "threads write '{}' under a test, a bound or a local that reads it. Copy the value to "
            "a temporary first",
            load->buffer->name);
      }
    }
  }

  const ThreadGroup& group_;
  std::vector<Buffer> written_;
};

}  // namespace

Stmt distribute_threads(const Stmt& body, const ThreadGroup& group) {
  return Distributor(group, body)
      .visit(insert_barriers(body, meets_in_device_memory(body)), true, {});
}

}  // namespace tw

#include <set>

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// What sets the threads apart at one point of a launch.
struct Divergence {
  std::vector<For> threads;
  std::vector<Var> vars;
  /// All that is stored to inside the outermost of the thread loops.
  std::set<Buffer> written;
  /// Whether some threads may not get here.
  bool is_partial = false;
  /// What the statement that all threads run together fills, if this is inside one.
  std::vector<Buffer> filled;
};

class FillFinder {
 public:
  explicit FillFinder(const Stmt& nest) {
    walk(nest, [&](const Stmt& stmt) {
      if (stmt.as<For>() == nullptr || !is_thread_loop(*stmt.as<For>())) return;
      for (const Buffer& buffer : filter(buffers_allocated(stmt), is_shared))
        common_.insert(buffer);
    });
  }

  /// A temporary is common to the threads until a store to it shows otherwise.
  Stmt run(const Stmt& nest) {
    Stmt result;
    for (size_t before = SIZE_MAX; before != common_.size();) {
      before = common_.size();
      clash_.clear();
      result = visit(nest, {});
    }
    if (!clash_.empty()) throw Error(clash_);
    for (const Buffer& buffer : common_)
      result = redirect(result, buffer, {buffer->name, buffer->type, buffer->shape, kCommonScope});
    return result;
  }

 private:
  static bool differs(const Expr& e, const Divergence& state) {
    return uses_any(e, state.vars) || std::ranges::any_of(loads_in(e), [&](const Expr& load) {
             return state.written.contains(load->buffer);
           });
  }

  bool is_fill(const Stmt& stmt, const Divergence& state) const {
    if (state.threads.empty() || state.is_partial || !state.filled.empty()) return false;
    const std::vector<Buffer> outputs = buffers_written(stmt);
    return !outputs.empty() && std::ranges::all_of(buffers_used(stmt), [&](const Buffer& each) {
      return common_.contains(each) || !state.written.contains(each);
    }) && std::ranges::none_of(free_vars(stmt), [&](const Var& var) {
      return contains(state.vars, var);
    });
  }

  void enter_threads(const For& loop, Divergence& state) {
    const auto outer = std::ranges::find(state.threads, loop.thread, &For::thread);
    if (outer != state.threads.end()) {
      clash_ = fmt::format(
          "loop '{}' is bound to {} inside loop '{}', which is too. That works only to fill a "
          "shared temporary that is the same for all threads",
          loop.var->name, loop.thread, outer->var->name);
    }
    walk(loop.body, [&](const Stmt& stmt) {
      if (const Store* store = stmt.as<Store>()) state.written.insert(store->buffer);
    });
    state.threads.push_back(loop);
    state.vars.push_back(loop.var);
  }

  Stmt visit(const Stmt& stmt, Divergence state) {
    if (is_fill(stmt, state))
      return make_stmt(
          Block{.name = "fill", .body = visit(stmt, {.filled = buffers_written(stmt)})});
    if (const Store* store = stmt.as<Store>();
        store != nullptr && !contains(state.filled, store->buffer))
      common_.erase(store->buffer);
    const bool varies =
        !state.threads.empty() &&
        std::ranges::any_of(own_exprs(stmt), [&](const Expr& e) { return differs(e, state); });
    if (const Let* let = stmt.as<Let>()) {
      if (varies) state.vars.push_back(let->var);
    } else {
      state.is_partial |= varies;
    }
    if (const For* loop = stmt.as<For>(); loop != nullptr && is_thread_loop(*loop))
      enter_threads(*loop, state);
    return map_children(stmt, [&](const Stmt& child) { return visit(child, state); });
  }

  std::set<Buffer> common_;
  std::string clash_;
};

}  // namespace

Stmt share_fills(const Stmt& nest) { return FillFinder(nest).run(nest); }

}  // namespace tw

#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

constexpr int64_t kMaxLanes = 64;

/// Rewrites the body of one loop so that it does all iterations at once.
class Vectorizer {
 public:
  Vectorizer(Var var, int lanes) : var_(std::move(var)), lanes_(lanes) {}

  /// Notes the elements that the statement is sure to access, which need no mask anywhere in it.
  void note_sure_accesses(const Stmt& stmt) {
    if (stmt.as<For>() != nullptr) return;
    for (const Expr& e : own_exprs(stmt)) note_sure_loads(e);
    if (const Store* store = stmt.as<Store>()) safe_loads_.push_back(store->buffer[store->indices]);
    // An index that is loaded may be another one by then.
    std::erase_if(safe_loads_, [](const Expr& element) { return element.arg(0)->has_data; });
    for (const Stmt& child : stmt.as<If>() == nullptr ? children(stmt) : std::vector<Stmt>())
      note_sure_accesses(child);
  }

  /// Absent if the statement has no vector form. A null mask means all lanes.
  Stmt statement(const Stmt& stmt, const Expr& mask) {
    // An inner loop has already taken the lanes.
    if (std::ranges::any_of(own_exprs(stmt), [](const Expr& e) { return e.type().is_vector(); }))
      return {};
    if (const Store* store = stmt.as<Store>()) {
      const Expr value = widen(expression(store->value, mask));
      return make_stmt(
          Store{store->buffer, {widen(expression(store->indices[0], mask))}, value, mask});
    }
    if (const Let* let = stmt.as<Let>()) {
      const Expr value = expression(let->value, mask);
      const Var local = locals_[let->var] = make_value_var(let->var->name, value.type());
      const Stmt body = statement(let->body, mask);
      return body ? make_stmt(Let{local, value, body}) : Stmt();
    }
    if (const If* branch = stmt.as<If>()) {
      const Expr test = expression(branch->condition, mask);
      if (test.type().is_vector()) return masked_branch(*branch, test, mask);
    }
    const auto is_uniform = [&](const Expr& e) { return !expression(e, mask).type().is_vector(); };
    if (const For* loop = stmt.as<For>()) {
      const If* exit = exit_test(*loop);
      if (!is_uniform(loop->range.extent) || (exit != nullptr && !is_uniform(exit->condition)))
        return divergent_loop(*loop, mask);
    }
    if (!std::ranges::all_of(own_exprs(stmt), is_uniform)) return {};
    bool possible = true;
    const Stmt header = map_own_exprs(stmt, [&](const Expr& e) { return expression(e, mask); });
    const Stmt result = map_children(header, [&](const Stmt& child) {
      const Stmt wide = statement(child, mask);
      possible &= static_cast<bool>(wide);
      return wide ? wide : child;
    });
    return possible ? result : Stmt();
  }

 private:
  Expr widen(const Expr& e) const { return broadcast(e, lanes_); }
  static Expr narrowed(const Expr& mask, const Expr& test) { return mask ? mask & test : test; }

  /// An arm with a loop is worth a test of whether any lane takes it.
  Stmt masked_arm(const Stmt& arm, const Expr& mask) {
    const Stmt wide = statement(arm, mask);
    return wide && mask->has_data && has_loops(arm) ? make_stmt(If{max_lane(mask), wide}) : wide;
  }

  Stmt masked_branch(const If& branch, const Expr& test, const Expr& mask) {
    // The condition is computed once, since the first arm may overwrite what it reads.
    const Expr held = test->has_data ? make_value_var("mask", test.type()) : test;
    const Stmt first = masked_arm(branch.then_case, narrowed(mask, held));
    const Stmt second =
        branch.else_case ? masked_arm(branch.else_case, narrowed(mask, ~held)) : make_seq({});
    if (!first || !second) return {};
    const Stmt both = make_seq({first, second});
    return test->has_data ? make_stmt(Let{held, test, both}) : both;
  }

  /// Runs for as long as any lane would. Those that are done are masked.
  Stmt divergent_loop(For loop, Expr mask) {
    const Expr extent = expression(loop.range.extent, mask);
    const Var counts = make_value_var("counts", extent.type());
    const If* exit = exit_test(loop);
    if (extent.type().is_vector()) {
      loop.range.extent = max_lane(mask ? select(mask, counts, widen(0)) : counts);
      mask = narrowed(mask, lt(widen(loop.var), counts));
    }
    const Expr goes_on =
        exit != nullptr ? max_lane(narrowed(mask, widen(expression(exit->condition, mask)))) : true;
    const Stmt body = statement(loop.body, mask);
    if (!body) return {};
    loop.body = make_stmt(If{goes_on, body});
    const Stmt result = make_stmt(std::move(loop));
    return extent.type().is_vector() ? make_stmt(Let{counts, extent, result}) : result;
  }

  /// `e` as a first value and a step per lane, if it is such an index.
  std::optional<std::pair<Expr, Expr>> as_line(const Expr& e) const {
    if (e.type() != kIndex || !uses(e, var_)) return std::nullopt;
    const Polynomial p = Polynomial::of(e);
    const std::optional<Polynomial> stride = stride_along(p, var_);
    if (!stride) return std::nullopt;
    return std::pair((p - *stride * Polynomial::of(var_)).to_expr(), stride->to_expr());
  }

  /// A comparison of a line with zero, made on 32-bit lanes so that it fits one register.
  Expr lane_test(const Expr& e) const {
    const std::optional<Expr> slack = slack_of(e);
    const auto line = slack ? as_line(*slack) : std::nullopt;
    const int64_t step = line ? line->second.as_int().value_or(0) : 0;
    if (step == 0 || std::abs(step) > INT16_MAX) return {};
    const int64_t reach = std::abs(step) * lanes_;
    const Expr first = cast(kInt32, maximum(minimum(line->first, reach), -reach));
    return le(cast(kInt32, make_ramp(0, -step, lanes_)), widen(first));
  }

  Expr load(const Expr& e, const Expr& mask) {
    const Expr index = expression(e.arg(0), mask);
    if (!mask || contains(safe_loads_, e)) return e->buffer[{index}];
    return make_masked_load(e->buffer, widen(index), mask);
  }

  Expr choice(const Expr& e, const Expr& mask) {
    const Expr test = expression(e.arg(0), mask);
    const bool per_lane = test.type().is_vector();
    // An arm needs no mask of its own to repeat a load that the condition makes.
    const size_t known = safe_loads_.size();
    if (!mask) note_sure_loads(e.arg(0));
    const auto arm = [&](size_t position, const Expr& chosen) {
      const Expr wide = expression(e.arg(position), per_lane ? narrowed(mask, chosen) : mask);
      return per_lane ? widen(wide) : wide;
    };
    const Exprs arms = same_width({arm(1, test), arm(2, ~test)});
    safe_loads_.resize(known);
    return select(test, arms[0], arms[1]);
  }

  void note_sure_loads(const Expr& e) { safe_loads_ = concat(safe_loads_, sure_loads(e)); }

  Exprs same_width(const Exprs& args) const {
    const bool any_wide =
        std::ranges::any_of(args, [](const Expr& arg) { return arg.type().is_vector(); });
    return any_wide ? map(args, [&](const Expr& arg) { return widen(arg); }) : args;
  }

  /// Stays a scalar if it is the same in every lane.
  Expr expression(const Expr& e, const Expr& mask) {
    if (!e->has_data && !uses(e, var_)) return e;
    if (const auto local = locals_.find(e); local != locals_.end()) return local->second;
    if (e.op() == Op::Load) return load(e, mask);
    if (e.op() == Op::Select) return choice(e, mask);
    if (Expr test = lane_test(e)) return test;
    if (const auto line = as_line(e)) {
      const Expr first = expression(line->first, mask);
      const Expr step = expression(line->second, mask);
      if (!first.type().is_vector() && !step.type().is_vector())
        return make_ramp(first, step, lanes_);
    }
    return with_args(
        e, same_width(map(e->args, [&](const Expr& arg) { return expression(arg, mask); })));
  }

  Var var_;
  int lanes_;
  VarMap locals_;
  Exprs safe_loads_;
};

/// Each lane gets its own copy of the temporaries, with equal elements side by side. Null if the
/// size of one is not fixed.
Stmt interleave_temporaries(Stmt body, const Var& lane, int64_t lanes) {
  for (const Buffer& buffer : buffers_allocated(body)) {
    if (!buffer.size().as_int()) return {};
    body = redirect(body, buffer, buffer.reshaped({buffer.size() * lanes}),
                    [&](const Exprs& at) { return Exprs{at[0] * lanes + lane}; });
  }
  return body;
}

/// Iterations `first` up to `first + count` of the loop, as one vector if possible.
Stmt vector_piece(const For& loop, const Expr& first, int64_t count) {
  if (count <= 0) return make_seq({});
  if (count == 1) return substitute(loop.body, {{loop.var, first}});
  const Stmt body =
      first.as_int() == 0 ? loop.body : substitute(loop.body, {{loop.var, first + loop.var}});
  Stmt wide = interleave_temporaries(body, loop.var, count);
  if (wide) {
    Vectorizer vectorizer(loop.var, static_cast<int>(count));
    vectorizer.note_sure_accesses(wide);
    wide = vectorizer.statement(wide, {});
  }
  return wide ? wide : make_stmt(For{.var = loop.var, .range = {0, count}, .body = body});
}

Stmt vectorize(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Vectorized) return stmt;
  const int64_t extent = loop->range.extent.as_int().value();
  if (extent <= kMaxLanes) return vector_piece(*loop, 0, extent);
  const Var piece = fresh_copy(loop->var, "_piece");
  const int64_t whole = extent / kMaxLanes;
  return make_seq({make_stmt(For{.var = piece,
                                 .range = {0, whole},
                                 .body = vector_piece(*loop, piece * kMaxLanes, kMaxLanes)}),
                   vector_piece(*loop, whole * kMaxLanes, extent % kMaxLanes)});
}

}  // namespace

Stmt vectorize_loops(const Stmt& body) { return rewrite(body, vectorize); }

}  // namespace tw

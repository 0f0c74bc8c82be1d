#include "arith/dependence.h"
#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/passes.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// `if test: stmt`, with the test as far in as it can go. It is of indices, so nothing changes it.
Stmt sink_test(const Expr& test, const Stmt& stmt) {
  if (!stmt || is_true(test)) return stmt;
  const For* loop = stmt.as<For>();
  const bool passes = loop != nullptr ? !(loop->range.min + loop->range.extent)->has_data &&
                                            exit_test(*loop) == nullptr
                                      : stmt.as<Seq>() != nullptr && has_loops(stmt);
  if (!passes) return make_stmt(If{test, stmt});
  return map_children(stmt, [&](const Stmt& child) { return sink_test(test, child); });
}

/// A local that loops lie under becomes an array of one, which can be given more dimensions.
Stmt as_cell(const Let& let) {
  const Buffer cell(let.var->name, let.var.type(), {1}, "local");
  return make_stmt(
      Seq{{cell},
          {store_update({cell[{0}], let.value}), substitute(let.body, {{let.var, cell[{0}]}})}});
}

/// Whether the loop spans a triangle with an outer one that holds a product's other two. There a
/// register tile gains more than the other half of the square costs.
bool is_triangle(const For& loop, const Surroundings& around) {
  const auto holds_loops = [](const For& each) { return has_loops(each.body); };
  return std::ranges::any_of(around.loops, [&](const For& outer) {
    const std::optional<Polynomial> slope =
        stride_along(around.known.normalize(loop.range.extent), outer.var);
    const auto is_apart = [&](const Buffer& buffer) {
      // Scratch that each iteration starts anew is found to be private later.
      return is_independent(buffer, outer, {}) || buffer.rank() <= 1;
    };
    return (slope == Polynomial(1) || slope == Polynomial(-1)) &&
           has_loops(outer.body, holds_loops) &&
           std::ranges::all_of(buffers_written(outer.body), is_apart);
  });
}

Stmt open_loop(For loop, const Surroundings& around) {
  Range& range = loop.range;
  if (!(range.min + range.extent)->has_data) {
    const std::optional<Interval> span = is_triangle(loop, around)
                                             ? relax(loop.var, concat(around.loops, {loop}), {})
                                             : std::nullopt;
    const Expr inside = span ? in_range(loop.var, range) : Expr(true);
    if (span) range = {span->min, span->max - span->min + 1};
    loop.body = substitute(make_stmt(If{inside, loop.body}), {{loop.var, loop.var + range.min}});
    range = {0, around.known.simplify(maximum(range.extent, 0))};
  }
  loop.body = open_loops(loop.body, around.inside(loop));
  return make_stmt(std::move(loop));
}

}  // namespace

Stmt open_loops(const Stmt& stmt, const Surroundings& around) {
  if (const Block* block = stmt.as<Block>()) return open_loops(open_block(*block), around);
  if (const For* loop = stmt.as<For>()) return open_loop(*loop, around);
  if (const Let* let = stmt.as<Let>(); let != nullptr && has_loops(let->body))
    return open_loops(as_cell(*let), around);
  Stmt opened =
      map_children(map_own_exprs(stmt, [&](const Expr& e) { return around.known.simplify(e); }),
                   [&](const Stmt& child) { return open_loops(child, around); });
  const If* branch = opened.as<If>();
  if (branch == nullptr || around.loops.empty() || branch->condition->has_data ||
      !has_loops(opened) || exit_test(around.loops.back()) != nullptr)
    return opened;
  return make_seq({sink_test(branch->condition, branch->then_case),
                   sink_test(around.known.simplify(~branch->condition), branch->else_case)});
}

}  // namespace tw

#include "rules/elementwise.h"

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"
#include "rules/tile_shape.h"

namespace tw {
namespace {

constexpr int64_t kMaxCases = 8;
/// A long run is cut into tasks of this many elements.
constexpr int64_t kTaskElements = 2048;

/// A stage in terms of its loops instead of its axes.
struct LoopView {
  Expr target;
  Expr value;
  Expr predicate;
  Analyzer context;
};

LoopView view_of(const Schedule& sch, const BlockRef& ref) {
  const Site site(sch.func(), "elementwise", ref);
  const Stage stage = site.stage();
  const VarMap bindings = site.block().bindings();
  return {substitute(stage.buffer[stage.indices], bindings), substitute(stage.value, bindings),
          site.block().predicate, site.context().keeping_unit_loops()};
}

/// Whether the value is a table of formulas, selected by testing this short loop for equality.
bool chooses_formula(const LoopView& view, const For& loop) {
  bool found = false;
  walk(view.value, [&](const Expr& e) {
    found |= e.op() == Op::Eq && e.arg(0) == loop.var && e.arg(1).as_int();
  });
  return found && loop.range.extent.as_int().value_or(kMaxCases + 1) <= kMaxCases;
}

bool can_merge(const LoopView& view, const For& outer, const For& inner) {
  const std::vector<Var> both = {outer.var, inner.var};
  const Expr outside_loads = rewrite(
      view.value, [](const Expr& e) { return e->buffer ? make_value_var("x", e.type()) : e; });
  return !uses_any(outside_loads, both) && !uses_any(view.predicate, both) &&
         is_contiguous(concat(loads_in(view.value), {view.target}),
                       {.var = outer.var, .domain = outer.range},
                       {.var = inner.var, .domain = inner.range}, view.context);
}

}  // namespace

Loops order_by_output(Schedule& sch, const BlockRef& block) {
  const LoopView view = view_of(sch, block);
  Loops loops = own_loops(sch, block);
  const auto rank = [&](const LoopRef& ref) {
    const For loop = sch.get(ref);
    size_t dim = view.target->args.size();
    while (dim > 0 && !uses(view.target.arg(dim - 1), loop.var)) --dim;
    return std::tuple(chooses_formula(view, loop), loop.range.extent.as_int() != 1, dim);
  };
  std::ranges::stable_sort(loops, {}, rank);
  sch.reorder(loops);
  return loops;
}

Loops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops,
                            const CpuShape& cpu) {
  const LoopView view = view_of(sch, block);
  Loops cases;
  for (; !loops.empty() && chooses_formula(view, sch.get(loops.back())); loops.pop_back()) {
    cases.insert(cases.begin(), loops.back());
    sch.unroll(loops.back());
  }
  if (loops.empty()) return loops;
  size_t first = loops.size() - 1;
  while (first > 0 && can_merge(view, sch.get(loops[first - 1]), sch.get(loops[first]))) --first;
  const LoopRef run = first + 1 == loops.size() ? loops.back() : sch.fuse(slice(loops, first));
  const Expr extent = sch.get(run).range.extent;
  const int64_t lanes =
      lanes_for_length(extent.as_int().value_or(INT32_MAX), view.value.type(), cpu);
  const bool is_long = estimate(extent) > 2 * kTaskElements || (!extent.as_int() && first == 0);
  const Loops parts =
      sch.split(run, is_long ? Exprs{{}, kTaskElements / lanes, lanes} : Exprs{{}, lanes});
  sch.reorder(concat(cases, {parts.back()}));
  sch.vectorize(parts.back());
  return concat(slice(loops, 0, first), slice(parts, 0, is_long ? 1 : 0));
}

}  // namespace tw

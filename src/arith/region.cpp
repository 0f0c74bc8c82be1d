#include "arith/region.h"

#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Each load of `buffer`, with the condition under which the choices around it evaluate it.
void collect_loads(const Buffer& buffer, const Expr& e, const Expr& chosen,
                   std::vector<std::pair<Expr, Expr>>& found) {
  if (!e->has_data) return;
  const bool is_lazy = e.op() == Op::Select && e.arg(0).type() == kBool;
  for (size_t i = 0; i < e->args.size(); ++i) {
    const Expr arm = !is_lazy || i == 0 ? chosen : chosen & (i == 1 ? e.arg(0) : ~e.arg(0));
    collect_loads(buffer, e.arg(i), arm, found);
  }
  if (e->buffer == buffer) push_unique(found, {e, chosen});
}

void collect(const Buffer& buffer, const Stmt& stmt, Access around, VarMap values,
             std::vector<Access>& found) {
  std::vector<std::pair<Expr, Expr>> loads;
  for (const Expr& e : own_exprs(stmt)) collect_loads(buffer, e, true, loads);
  for (const auto& [load, chosen] : loads) {
    found.push_back({false, substitute(slice(load->args, 0, buffer.rank()), values), around.loops,
                     around.guard & substitute(chosen, values)});
  }
  if (const Store* store = stmt.as<Store>(); store != nullptr && store->buffer == buffer) {
    found.push_back({true, substitute(store->indices, values), around.loops, around.guard});
  }
  if (const For* loop = stmt.as<For>()) {
    const Range range{substitute(loop->range.min, values), substitute(loop->range.extent, values)};
    around.loops.push_back({.var = loop->var, .range = range, .kind = loop->kind});
  }
  if (const Let* let = stmt.as<Let>()) values[let->var] = substitute(let->value, values);
  if (const Block* block = stmt.as<Block>()) {
    around.guard = around.guard & substitute(block->predicate, values);
    for (const Axis& axis : block->axes) values[axis.var] = substitute(axis.binding, values);
  }
  for (const Stmt& child : children(stmt)) {
    Access inner = around;
    if (const If* branch = stmt.as<If>();
        branch != nullptr && branch->then_case != branch->else_case) {
      const Expr test = substitute(branch->condition, values);
      inner.guard = inner.guard & (child == branch->then_case ? test : ~test);
    }
    collect(buffer, child, std::move(inner), values, found);
  }
}

class Relaxer {
 public:
  Relaxer(const std::vector<For>& loops, const Analyzer& outer)
      : loops_(loops),
        vars_(map(loops, [](const For& loop) { return loop.var; })),
        outer_(outer),
        inner_(outer) {
    for (const For& loop : loops) inner_.bind(loop.var, loop.range);
  }

  std::optional<Interval> relax(const Expr& index) const {
    if (!is_index(index)) return std::nullopt;
    const Polynomial p = inner_.normalize(index);
    Interval sum{p.constant(), p.constant(), 0};
    // An atom's terms are relaxed together: `i * n - i` grows with `i`, though one of them falls.
    std::map<Exprs, Polynomial> factors;
    for (const Term& term : p.terms()) {
      const Exprs moving = filter(term.atoms, [&](const Expr& atom) { return varies(atom); });
      const Exprs fixed = filter(term.atoms, [&](const Expr& atom) { return !varies(atom); });
      factors[moving] = factors[moving] + Polynomial::of(product(fixed) * term.coefficient);
    }
    for (const auto& [moving, factor] : factors) {
      const std::optional<Interval> part = relax_term(moving, factor.to_expr());
      if (!part) return std::nullopt;
      sum = {sum.min + part->min, sum.max + part->max, sum.span + part->span};
    }
    return finish(sum);
  }

 private:
  bool varies(const Expr& e) const { return uses_any(e, vars_); }

  Interval finish(const Interval& raw) const {
    Interval result{outer_.simplify(raw.min), outer_.simplify(raw.max), outer_.simplify(raw.span)};
    const Expr exact = outer_.simplify(result.max - result.min);
    if (exact.as_int()) result.span = exact;
    return result;
  }

  std::optional<Interval> relax_term(const Exprs& moving, const Expr& factor) const {
    if (moving.empty()) return Interval{factor, factor, 0};
    const std::optional<Interval> part = moving.size() == 1 ? relax_atom(moving[0]) : std::nullopt;
    if (!part) return std::nullopt;
    const Bounds sign = inner_.bounds(factor);
    if (sign.low >= 0) return Interval{part->min * factor, part->max * factor, part->span * factor};
    if (sign.high <= 0)
      return Interval{part->max * factor, part->min * factor, -part->span * factor};
    return std::nullopt;
  }

  std::optional<Interval> relax_loop(const Range& range) const {
    const std::optional<Interval> first = relax(range.min);
    const std::optional<Interval> last = relax(range.min + range.extent - 1);
    if (!first || !last) return std::nullopt;
    return Interval{first->min, last->max, last->max - first->min};
  }

  std::optional<Interval> relax_atom(const Expr& atom) const {
    const Op op = atom.op();
    if (op == Op::Var) return relax_loop(loops_[index_of(vars_, atom)].range);
    if (op == Op::FloorDiv || op == Op::FloorMod) {
      const Expr& divisor = atom.arg(1);
      if (varies(divisor) || inner_.bounds(divisor).low <= 0) return std::nullopt;
      if (op == Op::FloorMod) return Interval{0, divisor - 1, divisor - 1};
      const std::optional<Interval> a = relax(atom.arg(0));
      if (!a) return std::nullopt;
      return finish({a->min / divisor, a->max / divisor, ceil_div(a->span, divisor)});
    }
    if (op != Op::Min && op != Op::Max) return std::nullopt;
    const std::optional<Interval> a = relax(atom.arg(0));
    const std::optional<Interval> b = relax(atom.arg(1));
    if (!a || !b) return std::nullopt;
    return finish(
        {make_op(op, {a->min, b->min}), make_op(op, {a->max, b->max}), maximum(a->span, b->span)});
  }

  const std::vector<For>& loops_;
  std::vector<Var> vars_;
  const Analyzer& outer_;
  Analyzer inner_;
};

std::optional<Interval> unite(const Interval& a, const Interval& b, const Analyzer& context) {
  const std::optional<int64_t> shift = context.simplify(b.min - a.min).as_int();
  if (!shift) return std::nullopt;
  if (*shift < 0) return unite(b, a, context);
  return Interval{a.min, context.simplify(maximum(a.max, b.max)),
                  context.simplify(maximum(a.span, b.span + *shift))};
}

}  // namespace

std::vector<Access> accesses_to(const Buffer& buffer, const Stmt& stmt) {
  std::vector<Access> found;
  collect(buffer, stmt, {}, {}, found);
  return found;
}

std::optional<Interval> relax(const Expr& index, const std::vector<For>& loops,
                              const Analyzer& outer) {
  return Relaxer(loops, outer).relax(index);
}

std::vector<std::optional<Interval>> hull(const std::vector<Access>& accesses, size_t rank,
                                          const Analyzer& outer) {
  std::vector<std::optional<Interval>> box(rank);
  for (const Access& access : accesses) {
    const Relaxer relaxer(access.loops, outer);
    const bool is_first = &access == accesses.data();
    for (size_t dim = 0; dim < rank; ++dim) {
      std::optional<Interval>& side = box[dim];
      if (!is_first && !side) continue;
      const std::optional<Interval> own = relaxer.relax(access.indices[dim]);
      side = own && side ? unite(*side, *own, outer) : own;
    }
  }
  return box;
}

}  // namespace tw

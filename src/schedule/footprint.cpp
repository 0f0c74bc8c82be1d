#include "schedule/footprint.h"

#include "arith/solve.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// The tests of `condition` that do not always hold.
Expr open_tests(const Expr& condition, const Analyzer& context) {
  Exprs open;
  for (const Expr& test : conjuncts(condition)) {
    if (!context.prove(test)) push_unique(open, test);
  }
  return conjunction(open);
}

/// New loops take the terms in the order of the axes, so the old ones must have done so too.
void require_plain_reduction(const Site& site, const OwnNest& nest, const Analyzer& outer) {
  const std::vector<Axis> axes = site.block().axes_of(AxisKind::Reduce);
  const std::vector<For> loops = loops_feeding(axes, nest.loops);
  const Expr by_axes =
      flatten_index(map(axes, [](const Axis& axis) { return axis.binding - axis.domain.min; }),
                    axis_extents(axes));
  const Expr by_loops =
      flatten_index(map(loops, [](const For& loop) { return loop.var - loop.range.min; }),
                    map(loops, [](const For& loop) { return loop.range.extent; }));
  if (!reduces_within(site.block(), nest.loops, outer) ||
      !inside_loops(outer, nest.loops).prove_equal(by_axes, by_loops)) {
    site.refuse(
        "block '{}' must reduce over its whole domain, in the order of its axes. "
        "Move it before you rearrange its reduction loops.",
        site.block().name);
  }
  output_loops(site, nest.loops, outer);
}

}  // namespace

std::vector<Axis> dims_of(const Buffer& buffer) {
  return make_axes(buffer->shape, AxisKind::Spatial, "v");
}

std::vector<Access> writes_to(const Buffer& buffer, const Stmt& stmt) {
  return filter(accesses_to(buffer, stmt), [](const Access& access) { return access.is_write; });
}

Expr touched_by(const Access& access, const std::vector<Axis>& dims, const Analyzer& outer) {
  const Analyzer inner = inside_loops(outer, access.loops).assuming(access.guard);
  VarMap values = solve(access.indices, axis_vars(dims), loop_vars(access.loops), inner);
  Expr reached = access.guard;
  // A loop that the indices ignore is taken at its first iteration, which must then be enough.
  VarMap first;
  for (const For& loop : access.loops) {
    const Range& range = loop.range;
    if (uses_any(range.min + range.extent, map(first, [](const auto& at) { return at.first; })))
      return {};
    if (values.contains(loop.var)) {
      reached = reached & in_range(loop.var, range);
      continue;
    }
    if (uses(access.indices, loop.var)) return {};
    first[loop.var] = range.min;
    const auto is_size = [](const Var& var) { return var->role == VarRole::Size; };
    // An extent made of symbolic sizes is taken to be positive, as that of a reduction is.
    if (range.extent.as_int() || range.extent->has_data ||
        !std::ranges::all_of(vars_in(range.extent), is_size)) {
      reached = reached & lt(0, range.extent);
    }
  }
  for (const Expr& test : conjuncts(access.guard)) {
    const Expr at_first = substitute(test, first);
    if (at_first != test && !inner.prove(at_first)) return {};
  }
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    reached = reached & eq(access.indices[dim], dims[dim].var);
  }
  if (reached->has_data) return {};
  Analyzer domain = outer;
  domain.bind(dims);
  return open_tests(substitute(substitute(reached, first), values), domain);
}

Expr touched_by_any(const std::vector<Access>& accesses, const std::vector<Axis>& dims,
                    const Analyzer& outer) {
  Exprs parts;
  for (const Access& access : accesses) {
    push_unique(parts, touched_by(access, dims, outer));
    if (parts.back() && is_true(parts.back())) return true;
  }
  Expr any = false;
  for (const Expr& part : parts) {
    if (!part) return {};
    any = any | part;
  }
  return any;
}

bool covers(const Expr& footprint, const std::vector<Axis>& dims, const Access& access,
            const Analyzer& outer) {
  return inside_loops(outer, access.loops)
      .assuming(access.guard)
      .prove(substitute(footprint, zip_vars(axis_vars(dims), access.indices)));
}

Expr instances_of(const Site& site) {
  const Block& block = site.block();
  const OwnNest nest = site.own_nest();
  const Analyzer outer = context_at(nest.path);
  if (block.init) require_plain_reduction(site, nest, outer);
  const bool skips_terms = !takes_every_term(block, nest.loops, outer);
  const std::vector<Axis> axes = skips_terms ? block.axes : block.axes_of(AxisKind::Spatial);
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  const Expr visited = touched_by({true, bindings, nest.loops, block.predicate}, axes, outer);
  if (!visited) {
    site.refuse(
        "cannot tell which instances of block '{}' run. Its bindings must be splits and "
        "fusions of its loops, and its guard must not read data.",
        block.name);
  }
  return visited;
}

VarMap axes_at(const std::vector<Axis>& axes, const Exprs& indices, const Exprs& values,
               const Analyzer& outer) {
  Analyzer domain = outer;
  domain.bind(axes);
  const Exprs slots = map(values, [](const Expr&) { return make_index_var("slot"); });
  VarMap solution = solve(indices, slots, axis_vars(axes), domain);
  for (auto& [var, value] : solution) {
    // A bare axis keeps its index even where it has one value only.
    const size_t dim = index_of(indices, var);
    value = dim < values.size() ? values[dim] : substitute(value, zip_vars(slots, values));
  }
  return solution;
}

Stmt nest_for_box(Block block, const Box& box, const Expr& condition, const Analyzer& outer,
                  bool preserve_unit_loops) {
  std::vector<For> loops;
  block.predicate = true;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    Axis& axis = block.axes[i];
    Range range = axis.domain;
    Expr last;
    if (i < box.size() && box[i] && !outer.prove(le(range.extent, box[i]->span + 1))) {
      range = {box[i]->min, outer.simplify(box[i]->span + 1)};
      last = box[i]->max;
    }
    axis.binding = range.min;
    if (preserve_unit_loops || range.extent.as_int() != 1) {
      loops.push_back(
          {.var = make_index_var(fmt::format("ax{}", loops.size())), .range = {0, range.extent}});
      axis.binding = range.min + loops.back().var;
    }
    if (last)
      block.predicate =
          block.predicate & in_range(axis.binding, axis.domain) & le(axis.binding, last);
  }
  block.predicate =
      block.predicate & open_tests(substitute(condition, block.bindings()),
                                   inside_loops(outer, loops).assuming(block.predicate));
  return simplify(wrap_in_loops(loops, make_stmt(std::move(block))), outer.keeping_unit_loops());
}

}  // namespace tw

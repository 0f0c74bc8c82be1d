#include "schedule/index_maps.h"

#include "arith/region.h"
#include "arith/solve.h"

namespace tw {

std::optional<MappedBox> map_box(const std::vector<Axis>& axes, const IndexMap& index_map,
                                 const Analyzer& outer) {
  const std::vector<Var> vars = axis_vars(axes);
  const std::vector<For> loops =
      map(axes, [](const Axis& axis) { return For{.var = axis.var, .range = axis.domain}; });
  const Analyzer inner = inside_loops(outer, loops);
  MappedBox box{.indices = index_map(vars)};
  Exprs extents;
  for (const Expr& index : box.indices) {
    if (!index) return std::nullopt;
    const std::optional<Interval> side = relax(index, loops, outer);
    if (!side || !inner.prove(le(0, index))) return std::nullopt;
    // A remainder keeps its full width even if the box is narrower, so that tiles stay whole.
    extents.push_back(index.op() == Op::FloorMod ? index.arg(1) : outer.simplify(side->max + 1));
    if (const size_t dim = index_of(vars, index);
        dim < vars.size() && axes[dim].domain.min.as_int() == 0) {
      extents.back() = axes[dim].domain.extent;
    }
  }
  box.axes = make_axes(extents, AxisKind::Spatial, "v");
  for (size_t i = 0; i < box.indices.size(); ++i) {
    if (contains(vars, box.indices[i])) box.axes[i].var = make_index_var(box.indices[i]->name);
  }
  box.inverse = solve(box.indices, axis_vars(box.axes), vars, inner);
  for (size_t i = 0; i < box.indices.size(); ++i) {
    if (contains(vars, box.indices[i])) box.inverse[box.indices[i]] = box.axes[i].var;
  }
  return box;
}

}  // namespace tw

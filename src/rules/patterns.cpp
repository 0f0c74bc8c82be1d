#include "rules/patterns.h"

#include "arith/borders.h"
#include "arith/estimate.h"
#include "arith/solve.h"
#include "ir/tables.h"
#include "ir/usage.h"

namespace tw {

Stage stage_of(const Schedule& sch, const BlockRef& block) {
  return match_stage(sch.get(block)).value();
}

Analyzer domain_of(const Stage& stage) {
  Analyzer domain = Analyzer().keeping_unit_loops();
  domain.bind(concat(stage.spatial, stage.reduce));
  return domain;
}

std::vector<Axis> without_unit_axes(const std::vector<Axis>& axes) {
  return filter(axes, [](const Axis& axis) { return axis.domain.extent.as_int() != 1; });
}

int64_t estimated_size(const std::vector<Axis>& axes) {
  return std::max<int64_t>(estimate(product(axis_extents(axes))), 1);
}

std::optional<Polynomial> stride_of(const Expr& load, const Var& axis, const Analyzer& domain) {
  return stride_along(domain.normalize(load->buffer.offset(load->args)), axis);
}

std::optional<Polynomial> inner_stride_of(const Expr& load, const Var& axis,
                                          const Analyzer& domain) {
  return stride_of(away_from_borders(load, axis), axis, domain);
}

bool is_contiguous(const Exprs& loads, const Axis& outer, const Axis& inner,
                   const Analyzer& domain) {
  return std::ranges::all_of(loads, [&](const Expr& load) {
    const std::optional<Polynomial> big = stride_of(load, outer.var, domain);
    const std::optional<Polynomial> small = stride_of(load, inner.var, domain);
    return big && small && *big == *small * domain.normalize(inner.domain.extent);
  });
}

bool reads_once(const Expr& load, const std::vector<Axis>& axes, const Analyzer& domain) {
  return determined_by(load->args, axis_vars(axes), domain).size() == axes.size();
}

bool windows_overlap(const Stage& stage) {
  const Analyzer domain = domain_of(stage);
  const std::vector<Axis> axes = concat(stage.spatial, stage.reduce);
  return stage.has_sliding_window() &&
         std::ranges::any_of(loads_in(stage.term()), [&](const Expr& load) {
           const auto is_used = [&](const Axis& axis) { return uses(load, axis.var); };
           return !reads_once(load, filter(axes, is_used), domain);
         });
}

bool runs_along_terms(const Expr& load, const Stage& stage, int64_t length) {
  return !stage.reduce.empty() && estimate(stage.reduce.back().domain.extent) >= length &&
         stride_of(load, stage.reduce.back().var, domain_of(stage)) == 1;
}

Exprs loads_using(const Expr& e, const Var& axis) {
  return filter(loads_in(e), [&](const Expr& load) { return uses(load, axis); });
}

bool reuses_operands(const Stage& stage) {
  if (!is_product_sum(stage)) return false;
  // A depthwise filter is reused too, but the image beside it is read along every axis.
  const Analyzer domain = domain_of(stage);
  return std::ranges::all_of(stage.factors(), [&](const Expr& operand) {
    const Expr load = loads_in(operand)[0];
    return std::ranges::any_of(stage.spatial, [&](const Axis& axis) {
      const bool is_shared_in_groups = !stride_of(load, axis.var, domain);
      return !uses(operand, axis.var) || is_shared_in_groups;
    });
  });
}

bool is_like_product(const Stage& stage) {
  if (!stage.reduction || is_product_sum(stage)) return stage.reduction.has_value();
  const Exprs operands = filter(loads_in(stage.term()), [&](const Expr& load) {
    return uses_any(load, axis_vars(stage.reduce));
  });
  const auto has_own_axis = [&](const Expr& a, const Expr& b) {
    return std::ranges::any_of(
        stage.spatial, [&](const Axis& axis) { return uses(a, axis.var) && !uses(b, axis.var); });
  };
  bool are_crossed = false;
  for (const Expr& a : operands) {
    if (std::ranges::all_of(stage.spatial, [&](const Axis& axis) { return uses(a, axis.var); }))
      return false;
    for (const Expr& b : operands) are_crossed |= has_own_axis(a, b) && has_own_axis(b, a);
  }
  return are_crossed;
}

bool is_table(const Schedule& sch, const BlockRef& block) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  return stage && !table_axes(*stage).empty() && !only_moves_data(stage->value);
}

Loops own_loops(const Schedule& sch, const BlockRef& block) {
  return map(Site(sch.func(), "own_loops", block).own_nest().vars(),
             [](const Var& var) { return LoopRef{var}; });
}

Exprs extents_of(const Schedule& sch, const Loops& loops) {
  return map(loops, [&](const LoopRef& loop) { return sch.get(loop).range.extent; });
}

int64_t min_trip_count(const Schedule& sch, const Loops& loops) {
  int64_t count = 1;
  for (const Expr& extent : extents_of(sch, loops)) count *= extent.as_int().value_or(1);
  return count;
}

int64_t max_trip_count(const Schedule& sch, const Loops& loops) {
  return product(extents_of(sch, loops)).as_int().value_or(INT64_MAX);
}

int64_t likely_trip_count(const Schedule& sch, const Loops& loops) {
  return std::max<int64_t>(estimate(product(extents_of(sch, loops))), 1);
}

double instances(const Schedule& sch, const BlockRef& block) {
  double count = 1;
  for (const Expr& extent : extents_of(sch, sch.get_loops(block)))
    count *= static_cast<double>(std::max<int64_t>(estimate(extent), 1));
  return count;
}

LoopsByKind own_loops_by_kind(const Schedule& sch, const BlockRef& block) {
  const Exprs bindings = map(sch.get(block).axes_of(AxisKind::Reduce), std::mem_fn(&Axis::binding));
  const auto reduces = [&](const LoopRef& loop) { return uses(bindings, loop.var); };
  const Loops loops = own_loops(sch, block);
  return {filter(loops, std::not_fn(reduces)), filter(loops, reduces)};
}

LoopRef fuse_loops(Schedule& sch, const Loops& loops) {
  return loops.size() == 1 ? loops[0] : sch.fuse(loops);
}

}  // namespace tw

// transform_layout, transform_block_layout and set_scope.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/index_maps.h"
#include "schedule/legality.h"

namespace tw {

void Schedule::transform_layout(const Buffer& buffer, const IndexMap& index_map) {
  const std::vector<Axis> dims = make_axes(buffer->shape, AxisKind::Spatial, "i");
  const std::optional<MappedBox> box = map_box(dims, index_map, {});
  if (!box || box->inverse.size() != dims.size()) {
    throw ScheduleError(fmt::format(
        "transform_layout: the map must give each element of '{}' a place of its own, at indices "
        "that are not negative. Build it from splits, fusions and permutations.",
        buffer->name));
  }
  const auto move = [&](const Exprs& indices) {
    return substitute(box->indices, zip_vars(axis_vars(dims), indices));
  };
  func_ = redirect(func_, buffer, buffer.reshaped(axis_extents(box->axes)), move);
  func_.body = simplify(func_.body, Analyzer().keeping_unit_loops());
}

void Schedule::transform_block_layout(const BlockRef& block, const IndexMap& index_map) {
  const Site site(func_, "transform_block_layout", block);
  const Stage stage = site.stage();
  const OwnNest nest = site.own_nest();
  const Analyzer context = context_at(nest.path);
  Block changed = site.block();
  if (!stage.is_dense() ||
      !visits_each_point_once(changed.axes, changed.predicate, nest.loops, context)) {
    site.refuse("block '{}' must fill all of '{}' in loops of its own.", changed.name,
                stage.buffer->name);
  }
  std::optional<MappedBox> box = map_box(changed.axes, index_map, context);
  if (!box || box->inverse.size() != changed.axes.size() ||
      !context.prove_equal(product(axis_extents(box->axes)), product(axis_extents(changed.axes)))) {
    site.refuse("the map must pair the old and new points one to one. Splits must be even.");
  }
  for (size_t i = 0; i < box->axes.size(); ++i) {
    if (!uses_any(box->indices[i], axis_vars(stage.reduce))) continue;
    if (uses_any(box->indices[i], axis_vars(stage.spatial)))
      site.refuse("the map mixes spatial and reduce axes.");
    box->axes[i].kind = AxisKind::Reduce;
  }
  changed.axes = box->axes;
  changed.predicate = true;
  changed.body = substitute(changed.body, box->inverse);
  if (changed.init) {
    Analyzer domain = context;
    domain.bind(changed.axes);
    const VarMap start = first_point(stage.reduce);
    for (size_t i = 0; i < box->axes.size(); ++i) {
      if (box->axes[i].kind == AxisKind::Reduce &&
          !domain.prove_equal(substitute(box->indices[i], start), 0)) {
        site.refuse("the map must keep the first point of the reduction first.");
      }
    }
    changed.init = substitute(changed.init, box->inverse);
  }
  replace(nest.stmt(), simplify(make_nest(std::move(changed), "ax"), context.keeping_unit_loops()));
}

void Schedule::set_scope(const BlockRef& block, size_t write_index, const std::string& scope) {
  const Site site(func_, "set_scope", block);
  const Buffer buffer = site.written_buffer(write_index);
  if (contains(func_.params, Param(buffer))) {
    site.refuse("'{}' is a parameter. Call cache_write to stage it in another scope.",
                buffer->name);
  }
  if (buffer->scope == scope) return;
  func_ = redirect(func_, buffer,
                   Buffer(buffer->name + "_" + scope, buffer->type, buffer->shape, scope));
}

}  // namespace tw

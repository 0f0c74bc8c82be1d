// transform_layout, transform_block_layout, set_scope and storage_align.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/footprint.h"
#include "schedule/index_maps.h"
#include "schedule/legality.h"

namespace tw {

namespace {

/// Adds a block that stores `value` wherever the new layout holds no old element.
Stmt fill_gaps(const Stmt& body, const Buffer& buffer, const std::vector<Axis>& dims,
               const MappedBox& box, const Expr& value) {
  Expr taken = true;
  for (const Axis& dim : dims) taken = taken & in_range(dim.var, dim.domain);
  for (size_t i = 0; i < box.axes.size(); ++i) taken = taken & eq(box.indices[i], box.axes[i].var);
  Analyzer context;
  context.bind(box.axes);
  taken = context.simplify(substitute(taken, box.inverse));
  const Path owner =
      find_path(body, [&](const Stmt& stmt) { return contains(as_seq(stmt).buffers, buffer); });
  const Stmt& holder = owner.empty() ? body : owner.back();
  Seq seq = as_seq(holder);
  const auto writer = std::ranges::find_if(
      seq.stmts, [&](const Stmt& stmt) { return contains(buffers_written(stmt), buffer); });
  if (is_true(taken) || writer == seq.stmts.end()) return body;
  const Block fill{.name = "buffer_" + buffer->name + "_padding",
                   .axes = box.axes,
                   .body = make_stmt(Store{buffer, axis_vars(box.axes), value})};
  seq.stmts.insert(writer + 1, nest_for_box(fill, {}, ~taken, {}));
  return replace(body, holder, make_stmt(std::move(seq)));
}

}  // namespace

void Schedule::transform_layout(const BlockRef& block, const BufferIndex& buffer,
                                const IndexMap& index_map, const Expr& pad_value) {
  const Site site(func_, "transform_layout", block);
  const Buffer old =
      buffer.is_write ? site.written_buffer(buffer.index) : site.read_buffer(buffer.index);
  const std::vector<Axis> dims = make_axes(old->shape, AxisKind::Spatial, "i");
  const std::optional<MappedBox> box = map_box(dims, index_map, {});
  if (!box || box->inverse.size() != dims.size()) {
    site.refuse(
        "the map must give each element of '{}' a place of its own, at indices that are "
        "not negative. Build it from splits, fusions and permutations.",
        old->name);
  }
  site.require_in_scope(box->indices, axis_vars(dims));
  if (pad_value && pad_value.op() != Op::Const) site.refuse("pad_value must be a constant.");
  const auto move = [&](const Exprs& indices) {
    return substitute(box->indices, zip_vars(axis_vars(dims), indices));
  };
  const Buffer moved = old.reshaped(axis_extents(box->axes));
  Function next = redirect(func_, old, moved, move);
  next.body = simplify(next.body, Analyzer().keeping_unit_loops());
  if (pad_value) next.body = fill_gaps(next.body, moved, dims, *box, cast(old->type, pad_value));
  const std::string choice =
      fmt::format("(\"{}\", {})", buffer.is_write ? "write" : "read", buffer.index);
  commit(std::move(next), {"transform_layout",
                           {{block},
                            {choice},
                            {Lambda{axis_vars(dims), box->indices}},
                            {pad_value ? python_number(pad_value->scalar()) : "", "pad_value"}}});
}

void Schedule::transform_layout(const Buffer& buffer, const IndexMap& index_map) {
  for (const BlockRef& block : get_blocks()) {
    for (const bool is_write : {true, false}) {
      const std::vector<Buffer> used = is_write ? writes(block) : reads(block);
      if (!contains(used, buffer)) continue;
      transform_layout(block, {is_write, index_of(used, buffer)}, index_map);
      return;
    }
  }
  throw ScheduleError(fmt::format("transform_layout: no block uses '{}'.", buffer->name));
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
  site.require_in_scope(box->indices, axis_vars(changed.axes));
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
  commit(
      nest.stmt(), simplify(make_nest(std::move(changed), "ax"), context.keeping_unit_loops()),
      {"transform_block_layout", {{block}, {Lambda{axis_vars(site.block().axes), box->indices}}}});
}

void Schedule::set_scope(const BlockRef& block, size_t write_index, const std::string& scope) {
  const Site site(func_, "set_scope", block);
  const Buffer buffer = site.written_buffer(write_index);
  if (contains(func_.params, Param(buffer))) {
    site.refuse("'{}' is a parameter. Call cache_write to stage it in another scope.",
                buffer->name);
  }
  if (buffer->scope == scope) return;
  const Buffer moved(buffer->name + "_" + scope, buffer->type, buffer->shape, scope);
  commit(redirect(func_, buffer, moved),
         {"set_scope", {{block}, number(write_index), literal(scope)}});
}

void Schedule::storage_align(const BlockRef& block, size_t write_index, int axis, int64_t factor,
                             int64_t offset) {
  const Site site(func_, "storage_align", block);
  const Buffer buffer = site.written_buffer(write_index);
  if (contains(func_.params, Param(buffer))) {
    site.refuse("'{}' is a parameter. Call cache_write, and align the cache.", buffer->name);
  }
  const int rank = static_cast<int>(buffer.rank());
  if (axis < -rank || axis >= rank - 1 || axis == -1) {
    site.refuse("'{}' has {} dimensions, and axis must name one before the last, but is {}.",
                buffer->name, rank, axis);
  }
  constexpr int64_t kMaxFactor = 1 << 20;
  if (factor <= 0 || factor > kMaxFactor) {
    site.refuse("factor must be from 1 to {}, but is {}.", kMaxFactor, factor);
  }
  const auto next = static_cast<size_t>(axis < 0 ? axis + rank + 1 : axis + 1);
  const Exprs tail = slice(buffer->shape, next);
  const Expr stride = product(tail);
  const Expr gap = Analyzer().simplify((floor_mod(offset, factor) - stride) % factor);
  // Whole rows of padding keep the rank. Otherwise the trailing dimensions become one.
  const Expr row = product(slice(tail, 1));
  const bool keeps_rank = (gap % row).as_int() == 0 && row.as_int() > 0;
  Exprs shape = keeps_rank ? buffer->shape : concat(slice(buffer->shape, 0, next), {stride});
  shape[next] = shape[next] + (keeps_rank ? gap / row : gap);
  const auto move = [&](const Exprs& at) {
    return keeps_rank ? at : concat(slice(at, 0, next), {flatten_index(slice(at, next), tail)});
  };
  commit(redirect(func_, buffer, buffer.reshaped(shape), move),
         {"storage_align",
          {{block}, number(write_index), number(axis), number(factor), number(offset)}});
}

}  // namespace tw

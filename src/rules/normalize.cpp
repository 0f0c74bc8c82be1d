// Recasts a reduction as a batch of matrix products, by changing indices alone, so that one
// micro-kernel serves every reduction. For a convolution this is the implicit GEMM: the im2col
// matrix is never built, and exists only in the indices of a load.
//
// Take a 3x3 convolution from 8 to 32 channels on 120x120 pixels, with bias and ReLU. The image is
// padded and has its channels last:
//
//   for n, h, v, o in grid(1, 120, 120, 32):
//       sum[n, h, v, o] += image[n, h + r, v + s, c] * w[o, c, r, s]      over r, s, c
//   for n, h, v, o in grid(1, 120, 120, 32):
//       y[n, h, v, o] = max(sum[n, h, v, o] + b[o], 0)
//
// 1. Find the epilogue. The second block is the only reader of `sum`, and reads each element once.
//    So `sum` need never reach memory, and gets the scope "local". A reduction with no such reader
//    gets a copy as its epilogue.
// 2. Choose the column (N), along which vectors run. Each spatial axis is tried, and the cheapest
//    wins. With `o`, the vectors come from `w`, which is constant and so is packed for free, and
//    the stores to `y` are contiguous. With `h` or `v` they would have to be gathered from
//    overlapping windows of the image, which is im2col after all.
// 3. The rows (M) are the axes that those vectors do not depend on, so that all rows of a tile
//    share each load: here `h` and `v`, flattened. The other spatial axes are the batch. The reduce
//    axes are the depth (K), and stay as they are.
// 4. Give both blocks, and the accumulator, the axes (batch..., row, column):
//
//   for n, m, o in grid(1, 14400, 32):
//       sum[n, m, o] += image[n, m // 120 + r, m % 120 + s, c] * w[o, c, r, s]
//   for n, m, o in grid(1, 14400, 32):
//       y[n, m // 120, m % 120, o] = max(sum[n, m, o] + b[o], 0)
//
// This is legal because the points of the spatial axes are independent, and the new axes number the
// same points in another way; `transform_block_layout` refuses a map that it cannot invert. Each
// result still takes its terms in the same order, so no bit changes, and the choice in step 2 may
// depend on the target. A parameter such as `y` keeps its layout, while a temporary that the
// epilogue writes gets its rows flattened, and its column last.
//
// A grouped convolution reads channel `o // size * depth + c`, so its `o` is first split into a
// group, which joins the batch, and a channel within it. In a pool or a depthwise convolution no
// rows share a vector, so the column is the axis along which the loads are cheapest.

#include "rules/normalize.h"

#include <cmath>

#include "arith/estimate.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// The element-wise block that alone reads the reduction, once per element.
std::optional<BlockRef> find_epilogue(const Schedule& sch, const BlockRef& block,
                                      const Stage& reduction, const TileChoices& choices,
                                      bool needs_dense) {
  const std::vector<BlockRef> consumers = sch.get_consumers(block);
  if (consumers.size() != 1 || contains(sch.func().params, Param(reduction.buffer)))
    return std::nullopt;
  const std::optional<Stage> reader = match_stage(sch.get(consumers[0]));
  if (!reader || reader->reduction || (needs_dense && !reader->is_dense())) return std::nullopt;
  if (arithmetic_in(reader->value) > choices.epilogue_operations) return std::nullopt;
  // A block that is already another reduction's epilogue has that one's layout.
  const auto is_accumulator = [](const Expr& load) { return is_local(load->buffer); };
  const Exprs loads = loads_of(reader->value, reduction.buffer);
  if (loads.size() != 1 || std::ranges::any_of(loads_in(reader->value), is_accumulator))
    return std::nullopt;
  return reader->pairs_with(loads[0]) ? std::optional(consumers[0]) : std::nullopt;
}

/// A reduction seen along axes that may be parts of its own, as a grouped convolution needs.
struct GroupedView {
  /// Its spatial axes are the parts, and it stores where the epilogue does.
  Stage stage;
  /// Each part in terms of the indices of the accumulator.
  Exprs parts;
  std::vector<Var> accumulator_indices;
};

/// `d`, if the term uses `axis // d` and that divides the axis evenly.
int64_t group_size(const Stage& reduction, const Axis& axis) {
  int64_t size = 1;
  const Expr& term = reduction.term();
  const Analyzer domain = domain_of(reduction);
  const auto is_linear = [&](const Expr& load) {
    return stride_of(load, axis.var, domain).has_value();
  };
  if (axis.var.op() != Op::Var || std::ranges::all_of(loads_in(term), is_linear)) return 1;
  walk(term, [&](const Expr& e) {
    if (e.op() == Op::FloorDiv && e.arg(0) == axis.var) size = e.arg(1).as_int().value_or(1);
  });
  return size > 1 && Analyzer().prove_equal(axis.domain.extent % size, 0) ? size : 1;
}

GroupedView make_view(const Stage& reduction, const Stage& epilogue) {
  GroupedView view{reduction};
  view.accumulator_indices = axis_vars(make_axes(reduction.buffer->shape, AxisKind::Spatial, "i"));
  view.stage.spatial.clear();
  const Expr read = loads_of(epilogue.value, reduction.buffer)[0];
  VarMap whole;
  Exprs stored(epilogue.indices.size(), 0);
  // Taking the axes in the order of the output leaves the last one where its stride is smallest.
  for (size_t out = 0; out < stored.size(); ++out) {
    const size_t dim = index_of(read->args, epilogue.indices[out]);
    if (dim == read->args.size() || epilogue.indices[out].op() != Op::Var) continue;
    const Expr& extent = reduction.buffer->shape[dim];
    const Axis axis{reduction.indices[dim], AxisKind::Spatial, {0, extent}};
    const int64_t size = group_size(reduction, axis);
    const Exprs extents =
        size == 1 ? Exprs{extent} : Exprs{Analyzer().simplify(extent / size), size};
    const std::vector<Axis> parts = make_axes(extents, AxisKind::Spatial, "part");
    view.stage.spatial = concat(view.stage.spatial, parts);
    view.parts = concat(view.parts, unflatten_index(view.accumulator_indices[dim], extents));
    stored[out] = flatten_index(axis_vars(parts), extents);
    if (axis.var.op() == Op::Var) whole[axis.var] = stored[out];
  }
  for (const Axis& axis : reduction.spatial) whole.emplace(axis.var, 0);
  view.stage.buffer = epilogue.buffer;
  view.stage.indices = stored;
  view.stage.reduction->term = domain_of(view.stage).simplify(substitute(reduction.term(), whole));
  return view;
}

/// The part that each spatial axis plays in the matrix product.
struct Roles {
  std::vector<Axis> batch;
  std::vector<Axis> rows;
  /// None, or one.
  std::vector<Axis> column;
  bool is_contraction = false;
  TileProblem problem;
};

Roles make_roles(const Stage& stage, std::vector<Axis> rows, std::vector<Axis> column) {
  const std::vector<Var> taken = axis_vars(concat(rows, column));
  TileProblem problem{widest_type_in(stage.term()), estimated_size(rows), estimated_size(column),
                      estimated_size(stage.reduce)};
  problem.has_open_rows = !product(axis_extents(rows)).as_int();
  problem.scratch_registers = is_product_sum(stage) ? 1 : 3;
  return {filter(stage.spatial, [&](const Axis& axis) { return !contains(taken, axis.var); }),
          std::move(rows), std::move(column), false, problem};
}

/// The time for one result if vectors run along `column`.
double window_cost(const Stage& stage, const Axis& column, const RuleContext& context) {
  const ElementwiseChoices& choices = context.choices.elementwise;
  const Analyzer domain = domain_of(stage);
  const int64_t length = std::max<int64_t>(estimate(column.domain.extent), 1);
  const int64_t lanes = lanes_for_length(length, widest_type_in(stage.term()), context.cpu());
  double step = 1;
  for (const Expr& load : loads_using(stage.term(), column.var)) {
    if (contains(context.constants, load->buffer)) continue;
    const std::optional<Polynomial> stride = inner_stride_of(load, column.var, domain);
    const bool is_shuffled =
        stride && ((stride->is_constant() && std::abs(stride->constant()) <= kMaxShuffledStride) ||
                   (runs_along_terms(load, stage, lanes) && !windows_overlap(stage)));
    if (stride == 1) continue;
    step += is_shuffled ? choices.shuffled_cost : static_cast<double>(lanes) * choices.lane_cost;
  }
  const bool is_turned = stride_of(stage.buffer[stage.indices], column.var, domain) != 1;
  return (step * static_cast<double>(estimated_size(stage.reduce)) +
          (is_turned ? 2 * choices.shuffled_cost : 1)) *
         static_cast<double>(ceil_div(length, lanes)) / static_cast<double>(length);
}

/// Vectors run along the output's innermost axis unless another is far cheaper, and a tile spans
/// the innermost of the rest.
Roles window_roles(const Stage& stage, const RuleContext& context) {
  std::vector<Axis> axes = without_unit_axes(stage.spatial);
  if (axes.empty()) return make_roles(stage, {}, {});
  size_t best = axes.size() - 1;
  double lowest = window_cost(stage, axes[best], context);
  for (size_t at = best; at-- > 0;) {
    const double cost = window_cost(stage, axes[at], context);
    if (cost * context.choices.elementwise.reordering_gain < lowest)
      std::tie(best, lowest) = std::pair(at, cost);
  }
  const Axis column = axes[best];
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(best));
  return make_roles(stage, slice(axes, axes.empty() ? 0 : axes.size() - 1), {column});
}

/// Whether the axis is an index by itself, and not part of a window or a stride.
bool indexes_plainly(const Exprs& loads, const Axis& axis) {
  return std::ranges::any_of(loads,
                             [&](const Expr& load) { return contains(load->args, axis.var); });
}

/// Whether the axis shares an index with one of the batch, as a head does with its group.
bool is_part_of_batch(const Exprs& loads, const Axis& axis, const std::vector<Axis>& batch) {
  return std::ranges::any_of(loads, [&](const Expr& load) {
    return std::ranges::any_of(load->args, [&](const Expr& index) {
      return uses(index, axis.var) && uses_any(index, axis_vars(batch));
    });
  });
}

/// The rows are the axes along which the column's vectors stay the same, flattened where that is
/// cheap.
Roles contraction_roles(const Stage& stage, const Axis& column, int64_t enough_rows,
                        Fusion fusion) {
  const Analyzer domain = domain_of(stage);
  const Exprs vectors = loads_using(stage.term(), column.var);
  const Exprs scalars =
      filter(loads_in(stage.term()), [&](const Expr& load) { return !contains(vectors, load); });
  std::vector<Axis> free = filter(without_unit_axes(stage.spatial),
                                  [&](const Axis& axis) { return !uses(vectors, axis.var); });
  const std::vector<Axis> batch =
      filter(stage.spatial, [&](const Axis& axis) { return uses(vectors, axis.var); });
  // A symbolic extent may be 1, so it does not hide a long fixed one that it cannot be merged with.
  if (const size_t count = free.size();
      count >= 2 && !free[count - 1].domain.extent.as_int() &&
      free[count - 2].domain.extent.as_int() >= enough_rows &&
      indexes_plainly(scalars, free[count - 2]) &&
      !is_contiguous(scalars, free[count - 2], free[count - 1], domain)) {
    std::swap(free[count - 2], free[count - 1]);
  }
  size_t first = free.empty() ? 0 : free.size() - 1;
  Expr even_rows = 0;
  for (; first > 0 && fusion != Fusion::None; --first) {
    const Axis& outer = free[first - 1];
    const Expr run = product(axis_extents(slice(free, first)));
    const bool contiguous = is_contiguous(scalars, outer, free[first], domain);
    if (!contiguous && indexes_plainly(scalars, outer) && estimate(run) >= enough_rows) break;
    if (contiguous && !outer.domain.extent.as_int() && run.as_int() >= enough_rows) break;
    if (run.as_int().value_or(enough_rows) >= enough_rows &&
        is_part_of_batch(scalars, outer, batch))
      break;
    if (!contiguous && even_rows.as_int() == 0) even_rows = run;
  }
  Roles roles = make_roles(stage, slice(free, first), {column});
  roles.is_contraction = !scalars.empty();
  roles.problem.even_rows = even_rows.as_int().value_or(1);
  for (const Expr& load : free.empty() ? Exprs() : scalars) {
    const std::optional<Polynomial> step = stride_of(load, free.back().var, domain);
    if (step && step->is_constant()) {
      roles.problem.row_stride = step->constant() * load.type().bytes();
    } else {
      roles.problem.even_rows = 1;
    }
  }
  return roles;
}

/// The micro-kernel, plus what must be gathered or scattered because the column has a stride.
double cost_of(const Roles& roles, const Stage& stage, const RuleContext& context) {
  const Analyzer domain = domain_of(stage);
  const Var& column = roles.column[0].var;
  const TileShape tile = contraction_tile(roles.problem, context.cpu(), context.choices.tiles);
  const bool is_one_tile =
      product(axis_extents(roles.rows)).as_int().value_or(INT64_MAX) <= tile.rows;
  double cost = tile.cost * static_cast<double>(estimated_size(roles.batch));
  if (stride_of(stage.buffer[stage.indices], column, domain) != 1) {
    cost += context.choices.tiles.turned_element_cost *
            static_cast<double>(estimated_size(stage.spatial));
  }
  for (const Expr& load : loads_using(stage.term(), column)) {
    if (contains(context.constants, load->buffer) || stride_of(load, column, domain) == 1) continue;
    const std::vector<Axis> used = filter(concat(stage.spatial, stage.reduce),
                                          [&](const Axis& axis) { return uses(load, axis.var); });
    // Packing overlapping windows would make a whole-image im2col.
    if (!reads_once(load, used, domain)) return INFINITY;
    // A strided image may not get packed, and would then be gathered for each tile of rows.
    const int64_t passes = contains(load->args, column) ? 1 : context.choices.tiles.packing_reuse;
    const bool is_in_squares =
        is_one_tile && passes == 1 && runs_along_terms(load, stage, tile.lanes);
    cost += (is_in_squares ? context.choices.tiles.square_element_cost
                           : context.choices.tiles.gathered_element_cost) *
            static_cast<double>(estimated_size(used) * passes);
  }
  return cost;
}

Roles choose_roles(const Stage& stage, bool reuses, Fusion fusion, const RuleContext& context) {
  Roles best = window_roles(stage, context);
  double lowest = INFINITY;
  for (const Axis& column : reuses ? without_unit_axes(stage.spatial) : std::vector<Axis>()) {
    const Roles roles = contraction_roles(stage, column, context.choices.tiles.enough_rows, fusion);
    const double cost = roles.is_contraction ? cost_of(roles, stage, context) : INFINITY;
    if (cost <= lowest && std::isfinite(cost)) {
      best = roles;
      lowest = cost;
    }
  }
  return best;
}

}  // namespace

BlockRef take_epilogue(Schedule& sch, const BlockRef& block, const TileChoices& choices,
                       bool needs_dense) {
  const std::optional<BlockRef> reader =
      find_epilogue(sch, block, stage_of(sch, block), choices, needs_dense);
  if (!reader) return sch.cache_write(block, 0, "local");
  sch.set_scope(block, 0, "local");
  return *reader;
}

std::optional<TiledReduction> normalize_reduction(Schedule& sch, const BlockRef& block,
                                                  const RuleContext& context, Fusion fusion) {
  const bool fuses_epilogue = fusion == Fusion::RowsAndEpilogue;
  const BlockRef reader = fuses_epilogue ? take_epilogue(sch, block, context.choices.tiles)
                                         : sch.cache_write(block, 0, "local");
  const Block original = sch.get(block);
  const Stage reduction = match_stage(original).value();
  const Stage epilogue = stage_of(sch, reader);
  const GroupedView view = make_view(reduction, epilogue);
  Roles roles = choose_roles(view.stage, is_like_product(reduction) && !is_depthwise(reduction),
                             fusion, context);
  roles.problem.slides = windows_overlap(reduction);
  const bool keeps_layout = contains(sch.func().params, Param(epilogue.buffer));
  if (fuses_epilogue && keeps_layout && !roles.column.empty() &&
      (!roles.is_contraction ||
       (context.target.gpu == nullptr &&
        roles.problem.depth < context.choices.tiles.depth_that_hides_scatters)) &&
      roles.column[0].var != without_unit_axes(view.stage.spatial).back().var)
    return std::nullopt;

  const auto flatten = [](const std::vector<Axis>& axes) {
    return flatten_index(axis_vars(axes), axis_extents(axes));
  };
  const VarMap parts = zip_vars(axis_vars(view.stage.spatial), view.parts);
  Exprs normal = substitute(
      concat(axis_vars(roles.batch), {flatten(roles.rows), flatten(roles.column)}), parts);
  // The map from `vars` to the normal axes, given the accumulator's indices in terms of `vars`.
  const auto to_normal = [&](const Exprs& indices, const Exprs& vars, const Exprs& extra = {}) {
    return [mapped = concat(substitute(normal, zip_vars(view.accumulator_indices, indices)), extra),
            vars](const Exprs& given) {
      VarMap values = zip_vars(vars, given);
      std::erase_if(values, [](const auto& entry) { return entry.first.op() != Op::Var; });
      return substitute(mapped, values);
    };
  };
  const Exprs read = loads_of(epilogue.value, reduction.buffer)[0]->args;
  sch.transform_block_layout(
      block, to_normal(reduction.indices, axis_vars(original.axes), axis_vars(reduction.reduce)));
  sch.transform_block_layout(reader, to_normal(read, axis_vars(epilogue.spatial)));
  sch.transform_layout(reduction.buffer,
                       to_normal(view.accumulator_indices, view.accumulator_indices));
  // In memory the rows stay where they were, so that the groups of a pixel's channels lie together.
  const size_t place = roles.rows.empty()
                           ? roles.batch.size()
                           : index_of(axis_vars(view.stage.spatial), roles.rows[0].var);
  if (place < roles.batch.size())
    std::rotate(normal.begin() + static_cast<std::ptrdiff_t>(place), normal.end() - 2,
                normal.end() - 1);
  if (!keeps_layout) sch.transform_layout(epilogue.buffer, to_normal(read, epilogue.indices));
  TiledReduction tiled{block, reader, roles.is_contraction, 0, roles.problem};
  for (const Expr& load :
       roles.is_contraction ? loads_using(view.stage.term(), roles.column[0].var) : Exprs()) {
    tiled.operand_bytes += estimate(load->buffer.size()) * load.type().bytes();
  }
  return tiled;
}

}  // namespace tw

// Online softmax, as in FlashAttention. A task takes a tile of queries, and meets the keys a chunk
// at a time. For each query it keeps the highest score so far, and the sums of the weights and of
// the weighted values relative to that. When a chunk raises the peak, the sums shrink to match:
//
//   scores 1, 2:   peak 2,  total = e^-1 + 1
//   then 4:        peak 4,  total = (e^-1 + 1) e^-2 + 1
//
// So no more than one tile of scores ever exists.

#include <cfloat>
#include <utility>

#include "arith/estimate.h"
#include "graph/passes/attention_match.h"
#include "graph/passes/passes.h"
#include "ir/gpu_hints.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "target/gpu.h"
#include "target/intrinsics.h"

namespace tw {
namespace {

/// Tiles have a multiple of this on each side.
constexpr int64_t kTileStep = 16;
/// With fewer queries or keys, the scores take less room than the operands.
constexpr int64_t kFewestPositions = 32;

struct AttentionTile {
  int64_t rows = 0;
  int64_t keys = 0;
  int64_t features = 0;
  int64_t columns = 0;
};

/// The largest whose operands fit in shared memory, beside a few numbers for each row.
std::optional<AttentionTile> tile_for(const Attention& found, const Gpu& gpu) {
  const std::optional<int64_t> features = found.feature.domain.extent.as_int();
  const std::optional<int64_t> columns = found.column.domain.extent.as_int();
  if (!features || !columns || *columns > 128 || *features == 0 || *columns == 0) return {};
  const auto type_of = [](const Expr& e) { return narrow_form(e).type(); };
  const DType type = found.weight_type;
  const bool is_packed = find_matrix_instruction(gpu, type, type) != nullptr &&
                         type_of(found.query_element) == type &&
                         type_of(found.key_element) == type && type_of(found.value_element) == type;
  for (const auto& [rows, keys] : {std::pair(64, 64), {64, 32}, {32, 32}, {32, 16}, {16, 16}}) {
    const AttentionTile tile{rows, keys, round_up(*features, kTileStep),
                             round_up(*columns, kTileStep)};
    // Unpacked rows are padded, and each thread along them has two partial results.
    const int64_t spare = is_packed ? 0 : 4;
    const int64_t elements = tile.rows * (tile.features + tile.keys + 2 * spare) +
                             (tile.keys + spare) * (tile.features + tile.columns + 2 * spare);
    const int64_t per_row = int64_t{4} * (8 + (is_packed ? 8 : 32));
    if (elements * (is_packed ? type.bytes() : 4) + rows * per_row <= gpu.shared_bytes) return tile;
  }
  return {};
}

class AttentionTask {
 public:
  AttentionTask(const Attention& found, const AttentionTile& tile)
      : found_(found), tile_(tile), row_tiles_(ceil_div(found.row.domain.extent, tile.rows)) {}

  /// Its results are padded to whole tiles: (batch..., row, column).
  Definition define_kernel(const std::string& name) {
    const Exprs extents = concat(axis_extents(found_.batch), {row_tiles_});
    std::vector<Axis> axes = make_axes(extents, AxisKind::Spatial, "t");
    const Exprs place = map(axes, [](const Axis& axis) { return Expr(axis.var); });
    own_ = zip_vars(axis_vars(found_.batch), slice(place, 0, found_.batch.size()));
    first_row_ = place.back() * tile_.rows;
    const Buffer result(
        name, kFloat32,
        concat(axis_extents(found_.batch), {row_tiles_ * tile_.rows, tile_.columns}));
    add_stages(result, slice(place, 0, found_.batch.size()));

    const Var task = make_index_var("task");
    const Exprs point = unflatten_index(task, extents);
    for (size_t i = 0; i < axes.size(); ++i) axes[i].binding = point[i];
    const Stmt block = make_stmt(Block{.name = "task", .axes = axes, .body = make_stmt(body_)});
    return {result, make_stmt(For{.var = task,
                                  .range = {0, product(extents)},
                                  .kind = LoopKind::Parallel,
                                  .body = block})};
  }

 private:
  Buffer add(const Definition& definition) {
    body_.stmts.push_back(definition.nest);
    return body_.buffers.emplace_back(definition.buffer);
  }

  void assign(const Buffer& target, const Exprs& shape, const IndexRewriter& place,
              const ElementRule& value) {
    const Definition own = define(target->name + "_next", shape, value);
    body_.stmts.push_back(redirect(own.nest, own.buffer, target, place));
  }

  /// The formula at a point of the two axes, or `outside` beyond their ends.
  Expr element(const Expr& formula, const std::array<Axis, 2>& axes, const Exprs& at,
               const Expr& outside) const {
    VarMap point = own_;
    point.insert({{axes[0].var, at[0]}, {axes[1].var, at[1]}});
    return select(lt(at[0], axes[0].domain.extent) & lt(at[1], axes[1].domain.extent),
                  substitute(formula, point), outside);
  }

  /// A tile of an operand, which lies as its source does. The result is indexed as `axes` are.
  ElementRule fetch(const char* name, const Expr& formula, const std::array<Axis, 2>& axes,
                    const Expr& first, const Exprs& shape) {
    const Exprs loads = loads_in(formula);
    const bool turns =
        !loads.empty() && !loads[0]->args.empty() && !uses(loads[0]->args.back(), axes[1].var);
    const auto order = [turns](const Exprs& at) { return turns ? Exprs{at[1], at[0]} : at; };
    const Buffer tile = add(define(name, order(shape), [&](const Exprs& at) {
      return element(formula, axes, {first + order(at)[0], order(at)[1]}, make_const(kFloat32, 0));
    }));
    return [=](const Exprs& at) { return tile[order(at)]; };
  }

  void add_stages(const Buffer& result, const Exprs& batch) {
    const Exprs rows = {tile_.rows};
    const Exprs mix_shape = {tile_.rows, tile_.columns};
    const auto all = [](double value) {
      return [value](const Exprs&) { return make_const(kFloat32, value); };
    };
    const ElementRule queries = fetch("queries", found_.query_element, {found_.row, found_.feature},
                                      first_row_, {tile_.rows, tile_.features});
    // A finite start keeps a chunk whose keys are all hidden from making a NaN.
    const Buffer peaks = add(define("peaks", rows, all(-FLT_MAX)));
    const Buffer totals = add(define("totals", rows, all(0)));
    const Buffer mixes = add(define("mixes", mix_shape, all(0)));

    const Var chunk = make_index_var("chunk");
    Seq outer = std::exchange(body_, {});
    add_chunk(chunk * tile_.keys, queries, peaks, totals, mixes);
    outer.stmts.push_back(
        make_stmt(For{.var = chunk,
                      .range = {0, ceil_div(found_.key.domain.extent, tile_.keys)},
                      .body = make_stmt(body_)}));
    body_ = std::move(outer);

    const auto place = [&](const Exprs& at) { return concat(batch, {first_row_ + at[0], at[1]}); };
    assign(result, mix_shape, place, [&](const Exprs& at) {
      const Expr& count = found_.row.domain.extent;
      VarMap point = own_;
      point.insert({{found_.row.var, minimum(first_row_ + at[0], count - 1)},
                    {found_.total, totals[{at[0]}]}});
      Expr is_blank = eq(found_.key.domain.extent, 0);
      for (const Expr& test : found_.blanks) is_blank = is_blank | substitute(test, point);
      return select(is_blank, 0.0, mixes[at] / totals[{at[0]}]);
    });
  }

  void add_chunk(const Expr& first_key, const ElementRule& queries, const Buffer& peaks,
                 const Buffer& totals, const Buffer& mixes) {
    const Exprs rows = {tile_.rows};
    const Exprs shape = {tile_.rows, tile_.keys};
    const ElementRule keys = fetch("keys", found_.key_element, {found_.key, found_.feature},
                                   first_key, {tile_.keys, tile_.features});
    const ElementRule values = fetch("values", found_.value_element, {found_.key, found_.column},
                                     first_key, {tile_.keys, tile_.columns});
    const Buffer products = add(define_reduction(
        "products", shape, Reducer::Sum, {tile_.features}, [&](const Exprs& at, const Exprs& step) {
          return queries({at[0], step[0]}) * keys({at[1], step[0]});
        }));
    const Buffer scores = add(define("scores", shape, [&](const Exprs& at) {
      return element(substitute(found_.score, {{found_.product, products[at]}}),
                     {found_.row, found_.key}, {first_row_ + at[0], first_key + at[1]},
                     make_const(Scalar::lowest(kFloat32)));
    }));
    const auto along_rows = [&](const char* name, Reducer reducer, const Buffer& x) {
      return add(define_reduction(
          name, rows, reducer, {tile_.keys},
          [&](const Exprs& at, const Exprs& step) { return x[{at[0], step[0]}]; }));
    };
    const Buffer highest = along_rows("highest", Reducer::Max, scores);
    const Buffer raised = add(
        define("raised", rows, [&](const Exprs& at) { return maximum(peaks[at], highest[at]); }));
    const auto peak = [&](const Exprs& at) { return raised[{at[0]}]; };
    const auto relative = [&](const Expr& x, const Exprs& at) {
      return make_op(Op::Exp, {x - peak(at)});
    };
    const Buffer factors =
        add(define("factors", rows, [&](const Exprs& at) { return relative(peaks[at], at); }));
    const Buffer powers =
        add(define("powers", shape, [&](const Exprs& at) { return relative(scores[at], at); }));
    const Buffer weights = add(define("weights", shape, [&](const Exprs& at) {
      return cast(kFloat32, cast(found_.weight_type, powers[at]));
    }));
    const Buffer added = along_rows("added", Reducer::Sum, powers);
    const Buffer mixed = add(define_reduction(
        "mixed", mixes->shape, Reducer::Sum, {tile_.keys}, [&](const Exprs& at, const Exprs& step) {
          return weights[{at[0], step[0]}] * values({step[0], at[1]});
        }));
    const auto update = [&](const Buffer& sums, const Buffer& more) {
      const Buffer next = add(define(sums->name + "_new", sums->shape, [&](const Exprs& at) {
        return multiply_add(sums[at], factors[{at[0]}], more[at]);
      }));
      assign(sums, sums->shape, {}, [&](const Exprs& at) { return next[at]; });
    };
    update(mixes, mixed);
    update(totals, added);
    assign(peaks, rows, {}, peak);
  }

  const Attention& found_;
  AttentionTile tile_;
  Expr row_tiles_;
  VarMap own_;
  Expr first_row_;
  Seq body_;
};

}  // namespace

Graph fuse_attention(Graph graph, const Gpu& gpu) {
  return Sweep::over(std::move(graph), [&](Sweep& sweep, const Stage& stage) {
    const std::optional<Attention> found = match_attention(sweep, stage);
    if (!found || estimate(found->row.domain.extent) < kFewestPositions ||
        estimate(found->key.domain.extent) < kFewestPositions)
      return;
    const std::optional<AttentionTile> tile = tile_for(*found, gpu);
    if (!tile) return;
    const Buffer padded =
        sweep.add(AttentionTask(*found, *tile).define_kernel(stage.buffer->name + "_tiles"));
    const std::vector<Var> axes = axis_vars(concat(found->batch, {found->row, found->column}));
    sweep.set_value(padded[{axes.begin(), axes.end()}]);
  });
}

}  // namespace tw

#include "ops/traditional/forest.h"

#include <cmath>

#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/procedure.h"
#include "ops/reductions.h"
#include "ops/traditional/forest_tables.h"
#include "ops/traditional/tables.h"

namespace tw {
namespace {

/// A step waits for two loads, so this many trees are walked side by side, as a bundle.
constexpr int64_t kMostWalks = 8;
/// A task takes its rows through one bundle after another, while that is in the cache.
constexpr int64_t kFewestRowsPerTask = 16;
constexpr int64_t kMostRowsPerTask = 512;
constexpr int64_t kTasksPerWorker = 2;
constexpr int64_t kScoreLanes = 4;

// The fields of a slot. Only a forest with sets has the last.
constexpr int64_t kColumn = 0;
constexpr int64_t kBound = 1;
constexpr int64_t kNext = 2;
constexpr int64_t kMask = 3;
// The fields of a bundle, which ends with a root for each tree.
constexpr int64_t kFirstTarget = 0;
constexpr int64_t kDepth = 1;
constexpr int64_t kRoots = 2;

Buffer set_keys(GraphBuilder& graph, const Buffer& x, const ForestTables& tables, DType type) {
  std::vector<double> members;
  for (const ForestTables::SetColumn& column : tables.sets) {
    members.insert(members.end(), column.members.begin(), column.members.end());
    members.resize(members.size() + kMembersPerColumn + 1 - column.members.size(), NAN);
  }
  const int64_t count = std::ssize(tables.sets);
  const Buffer table = table_of(graph, x->type, {count, kMembersPerColumn + 1}, members);
  const Buffer features =
      table_of(graph, kInt32, map(tables.sets, [](const auto& column) { return column.feature; }));
  const Buffer values = graph.compute({x->shape[0], count}, [&](const Exprs& at) {
    return x[{at[0], cast(kIndex, features[{at[1]}])}];
  });
  return graph.reduce(
      values->shape, Reducer::Sum, {kMembersPerColumn + 1}, [&](const Exprs& at, const Exprs& bit) {
        const Expr is_set = eq(values[at], table[{at[1], bit[0]}]) |
                            (eq(bit[0], kMembersPerColumn) & ne(values[at], values[at]));
        return make_op(Op::ShiftLeft, {cast(type, is_set), cast(type, bit[0])});
      });
}

Buffer keys_of(GraphBuilder& graph, const Buffer& x, const ForestTables& tables, DType type) {
  const int64_t count = std::ssize(tables.features);
  const bool has_gaps = tables.features.back() >= count;
  const Buffer features = table_of(graph, kInt32, tables.features);
  const auto ordered = [&](const Scalar& missing) {
    return graph.compute({x->shape[0], count}, [&](const Exprs& at) {
      const Expr value = x[{at[0], has_gaps ? cast(kIndex, features[{at[1]}]) : at[1]}];
      return select(ne(value, value), make_const(missing), ordinal(value));
    });
  };
  const Scalar least = Scalar::lowest(type);
  std::vector parts = {full(graph, {x->shape[0], 1}, make_const(least))};
  if (!tables.sets.empty()) parts.insert(parts.begin(), set_keys(graph, x, tables, type));
  for (const bool is_last : tables.puts_missing_last)
    parts.push_back(ordered(is_last ? Scalar::highest(type) : least));
  return concatenate(graph, parts, 1);
}

/// The kernel that takes each row through each tree.
class ForestWalk {
 public:
  ForestWalk(GraphBuilder& graph, ForestTables tables, Buffer keys, Reducer combiner)
      : keys_(std::move(keys)),
        combiner_(combiner),
        width_(tables.width),
        fields_(tables.sets.empty() ? kMask : kMask + 1),
        scores_(table_of(graph, kFloat64, tables.scores)) {
    Dims flat;
    for (const auto& [column, mask, bound, next] : tables.slots) {
      const std::array fields = {column, bound, next * fields_, mask};
      flat.insert(flat.end(), fields.begin(), fields.begin() + fields_);
    }
    if (std::ssize(flat) > INT32_MAX) fail("the trees have too many nodes");
    slots_ = table_of(graph, keys_->type, flat);
    bundle_trees(graph, tables);
  }

  Stmt fill(const Buffer& result) && {
    const Expr& rows = result->shape[0];
    const Expr share = ceil_div(rows, worker_count() * kTasksPerWorker);
    const Expr block = minimum(maximum(share, kFewestRowsPerTask), kMostRowsPerTask);
    code_.repeat(
        ceil_div(rows, block),
        [&](const Var& task) {
          const Expr first = task * block;
          const Expr count = minimum(block, rows - first);
          code_.for_each({count, result->shape[1]}, [&](const Exprs& at) {
            code_.set(result[{first + at[0], at[1]}], identity(combiner_, kFloat64));
          });
          code_.for_each({bundles_->shape[0], ceil_div(count, rows_together())},
                         [&](const Exprs& at) {
                           visit(result, at[0], first + at[1] * rows_together(), first + count);
                         });
        },
        LoopKind::Parallel);
    return std::move(code_).finish();
  }

 private:
  void bundle_trees(GraphBuilder& graph, ForestTables& tables) {
    for (const auto& trees : tables.groups) walks_ = std::max(walks_, std::ssize(trees));
    walks_ = ceil_div(walks_, ceil_div(walks_, kMostWalks));
    Dims rows;
    for (int64_t group = 0; group < std::ssize(tables.groups); ++group) {
      std::vector<ForestTables::Tree>& trees = tables.groups[group];
      std::ranges::sort(trees, {},
                        [](const auto& tree) { return std::pair(-tree.depth, tree.root); });
      trees.resize(static_cast<size_t>(round_up(std::ssize(trees), walks_)), tables.idle);
      for (int64_t at = 0; at < std::ssize(trees); ++at) {
        if (at % walks_ == 0) rows.insert(rows.end(), {group, trees[at].depth});
        rows.push_back(trees[at].root * fields_);
      }
    }
    const int64_t length = kRoots + walks_;
    bundles_ = table_of(graph, kInt32, {std::ssize(rows) / length, length}, rows);
  }

  Expr of_bundle(const Expr& bundle, int64_t field) const {
    return cast(kIndex, bundles_[{bundle, field}]);
  }
  Expr of_slot(const Expr& slot, int64_t field) const { return slots_[{slot + field}]; }

  Expr step(const Expr& row, const Expr& slot) const {
    Expr key = keys_[{row, cast(kIndex, of_slot(slot, kColumn))}];
    if (fields_ > kMask) key = key & of_slot(slot, kMask);
    return cast(kIndex, of_slot(slot, kNext)) +
           cast(kIndex, lt(of_slot(slot, kBound), key)) * fields_;
  }

  /// Where a bundle has few trees, rows make up the number.
  int64_t rows_together() const { return kMostWalks / walks_; }

  /// Takes the rows from `first` on through a bundle. Those from `end` on are idle.
  void visit(const Buffer& result, const Expr& bundle, const Expr& first, const Expr& end) {
    Exprs rows;
    Exprs slots;
    for (int64_t at = 0; at < rows_together() * walks_; ++at) {
      rows.push_back(at < walks_ ? first : minimum(first + at / walks_, end - 1));
      slots.push_back(code_.variable(of_bundle(bundle, kRoots + at % walks_)));
    }
    walk(rows, slots, of_bundle(bundle, kDepth));
    for (int64_t at = 0; at < rows_together(); ++at) {
      code_.when(at == 0 ? true : lt(first + at, end), [&] {
        add_scores(result, first + at, bundle, slice(slots, at * walks_, (at + 1) * walks_));
      });
    }
  }

  /// Moves the slots to their leaves. Once their sum stays the same, all have arrived.
  void walk(const Exprs& rows, const Exprs& slots, const Expr& depth) {
    const Expr earlier = code_.variable(-2);
    const Expr latest = code_.variable(-1);
    code_.repeat(depth, [&](const Var&) {
      code_.when(ne(earlier, latest), [&] {
        Expr total = 0;
        for (size_t at = 0; at < slots.size(); ++at) {
          code_.set(slots[at], step(rows[at], slots[at]));
          total = total + slots[at];
        }
        code_.set(earlier, latest);
        code_.set(latest, total);
      });
    });
  }

  void add_scores(const Buffer& result, const Expr& row, const Expr& bundle, const Exprs& slots) {
    const Exprs leaves = map(slots, [&](const Expr& slot) {
      return code_.variable(cast(kIndex, of_slot(slot, kBound)));
    });
    const Expr first = width_ == 1 ? of_bundle(bundle, kFirstTarget) : 0;
    const auto add = [&](const Expr& target) {
      Expr total = scores_[{leaves[0] + target}];
      for (const Expr& leaf : slice(leaves, 1))
        total = combine(combiner_, total, scores_[{leaf + target}]);
      const Expr place = result[{row, first + target}];
      code_.set(place, combine(combiner_, place, total));
    };
    code_.repeat_in_vectors(width_, kScoreLanes, add);
  }

  Buffer keys_;
  Reducer combiner_;
  int64_t width_;
  int64_t fields_;
  int64_t walks_ = 1;
  Buffer scores_;
  Buffer slots_;
  Buffer bundles_;
  Procedure code_;
};

}  // namespace

Buffer forest_scores(GraphBuilder& graph, const Buffer& x, const Forest& forest) {
  const Buffer features = x->type == kFloat64 ? x : convert(graph, x, kFloat32);
  ForestTables tables = tabulate_forest(forest, features->type);
  const int64_t last_feature = tables.features.back();
  graph.require(lt(last_feature, x->shape[1]), "the trees test feature {}, but a row has only {}",
                {last_feature, x->shape[1]});
  const Buffer keys = keys_of(graph, features, tables, {TypeKind::Int, features->type.bits});
  Buffer scores = graph.declare(kFloat64, {x->shape[0], forest.targets});
  graph.kernel(ForestWalk(graph, std::move(tables), keys, forest.combiner).fill(scores));
  if (forest.combiner == Reducer::Sum) return scores;
  return elementwise(graph, {scores}, [&](const Exprs& v) {
    return select(eq(v[0], identity(forest.combiner, kFloat64)), 0.0, v[0]);
  });
}

}  // namespace tw

// With weights P = exp(S - log_totals) and the gradient G of the result O = P V:
//
//   dV = P' G      dS = P (G V' - rowsum(G O)) scale      dQ = dS K      dK = dS' Q

#include "ops/attention/attention_gradients.h"

#include "ir/formulas.h"
#include "ops/attention/masks.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/stage_group.h"

namespace tw {
namespace {

constexpr int64_t kMostQueriesInTile = 96;

/// One head's queries, in tiles. The last tile repeats the last query to fill itself.
class QueryTiles {
 public:
  explicit QueryTiles(const AttentionProblem& problem)
      : problem_(problem), queries_(problem.queries->shape[2]), keys_(problem.keys->shape[2]) {
    const int64_t length = std::max<int64_t>(queries_.as_int().value_or(kMostQueriesInTile), 1);
    height = ceil_div(length, ceil_div(length, kMostQueriesInTile));
    count = ceil_div(queries_, height);
  }

  /// The shape of a result with room for whole tiles, and that result without it.
  Exprs padded(const Exprs& shape) const { return with_items(shape, {2}, {count * height}); }
  Buffer cropped(GraphBuilder& graph, const Buffer& x) const {
    return graph.prove(eq(x->shape[2], queries_)) ? x : cut(graph, x, {{2, 0, queries_}});
  }

  // A `tile` is a sample, a head and the tile's number.
  Exprs place(const Exprs& tile, const Exprs& at) const {
    return concat({tile[0], tile[1], tile[2] * height + at[0]}, slice(at, 1));
  }
  Expr query(const Exprs& tile, const Expr& row) const {
    return minimum(tile[2] * height + row, queries_ - 1);
  }

  Buffer rows_of(StageGroup& stages, const char* name, const Buffer& x, const Exprs& tile) const {
    return stages.compute(name, concat({height}, slice(x->shape, 3)), [&](const Exprs& at) {
      return x[concat({tile[0], tile[1], query(tile, at[0])}, slice(at, 1))];
    });
  }

  /// The keys or the values of the head, with the positions first or last.
  Buffer head_of(StageGroup& stages, const char* name, const Buffer& x, const Exprs& tile,
                 bool is_turned) const {
    const Axes order = is_turned ? Axes{1, 0} : Axes{0, 1};
    const Expr head = tile[1] / (problem_.queries->shape[1] / x->shape[1]);
    return stages.compute(name, take(slice(x->shape, 2), order), [&](const Exprs& at) {
      return x[concat({tile[0], head}, take(at, order))];
    });
  }

  /// From the product of a query and a key.
  Expr score(const Exprs& tile, const Exprs& at, const Expr& product) const {
    const Exprs point = {tile[0], tile[1], query(tile, at[0]), at[1]};
    Expr value = product * cast(product.type(), problem_.scale);
    if (const Buffer& bias = problem_.bias)
      value = value + bias[broadcast_index(
                          bias->shape, with_items(problem_.queries->shape, {3}, {keys_}), point)];
    return problem_.is_causal ? masked_score(le(at[1], point[2]), value) : value;
  }

  int64_t height = 0;
  Expr count;

 private:
  const AttentionProblem& problem_;
  Expr queries_;
  Expr keys_;
};

/// The first matrix may be transposed.
Buffer multiply_matrices(StageGroup& stages, const char* name, const Buffer& a, const Buffer& b,
                         bool is_turned = false) {
  const Axes order = is_turned ? Axes{1, 0} : Axes{0, 1};
  return stages.reduce(name, {a->shape[order[0]], b->shape[1]}, Reducer::Sum, {b->shape[0]},
                       [&](const Exprs& at, const Exprs& step) {
                         return a[take({at[0], step[0]}, order)] * b[{step[0], at[1]}];
                       });
}

/// Adds up the heads of queries that share one of `original`'s.
Buffer sum_shared_heads(GraphBuilder& graph, const Buffer& x, const Buffer& original) {
  if (x->shape[1] == original->shape[1]) return x;
  const Expr sharers = graph.simplify(x->shape[1] / original->shape[1]);
  return graph.reduce(original->shape, Reducer::Sum, {sharers},
                      [&](const Exprs& at, const Exprs& step) {
                        return x[with_items(at, {1}, {at[1] * sharers + step[0]})];
                      });
}

}  // namespace

Attended attend_for_training(GraphBuilder& graph, const AttentionProblem& problem) {
  const QueryTiles tiles(problem);
  const Exprs shape = tiles.padded(slice(problem.queries->shape, 0, 3));
  const DType type = problem.queries->type;
  const Buffer result = graph.declare(type, concat(shape, {problem.values->shape[3]}));
  const Buffer log_totals = graph.declare(type, shape);
  add_tasks(graph, slice(shape, 0, 2), [&](StageGroup& head, const Exprs& task) {
    const Buffer keys = tiles.head_of(head, "keys", problem.keys, task, true);
    const Buffer values = tiles.head_of(head, "values", problem.values, task, false);
    head.repeat(tiles.count, [&](StageGroup& stages, const Expr& number) {
      const Exprs tile = concat(task, {number});
      const Buffer products = multiply_matrices(
          stages, "products", tiles.rows_of(stages, "asked", problem.queries, tile), keys);
      const Buffer scores = stages.compute("scores", products->shape, [&](const Exprs& at) {
        return tiles.score(tile, at, products[at]);
      });
      const auto along_rows = [&](const char* name, Reducer reducer, const Buffer& x) {
        return stages.reduce(
            name, {tiles.height}, reducer, {x->shape[1]},
            [&](const Exprs& at, const Exprs& step) { return x[{at[0], step[0]}]; });
      };
      const Buffer peaks = along_rows("peaks", Reducer::Max, scores);
      const auto peak = [&](const Expr& row) {
        return select(eq(peaks[{row}], hidden_score(type)), 0, peaks[{row}]);
      };
      const Buffer weights = stages.compute("weights", scores->shape, [&](const Exprs& at) {
        return exponential(scores[at] - peak(at[0]));
      });
      const Buffer totals = along_rows("totals", Reducer::Sum, weights);
      const auto total = [&](const Expr& row) {
        return select(eq(totals[{row}], 0), 1, totals[{row}]);
      };
      const Buffer mixes = multiply_matrices(stages, "mixes", weights, values);
      stages.store(
          mixes->shape, [&](const Exprs& at) { return result[tiles.place(tile, at)]; },
          [&](const Exprs& at) { return mixes[at] / total(at[0]); });
      stages.store(
          totals->shape, [&](const Exprs& at) { return log_totals[tiles.place(tile, at)]; },
          [&](const Exprs& at) { return peak(at[0]) + logarithm(total(at[0])); });
    });
  });
  return {tiles.cropped(graph, result), tiles.cropped(graph, log_totals)};
}

AttentionGradients attention_gradients(GraphBuilder& graph, const AttentionProblem& problem,
                                       const Attended& forward, const Buffer& gradient) {
  const QueryTiles tiles(problem);
  const DType type = gradient->type;
  const Exprs heads = slice(gradient->shape, 0, 2);
  const AttentionGradients all{graph.declare(type, tiles.padded(problem.queries->shape)),
                               graph.declare(type, concat(heads, slice(problem.keys->shape, 2))),
                               graph.declare(type, concat(heads, slice(problem.values->shape, 2)))};
  add_tasks(graph, heads, [&](StageGroup& head, const Exprs& task) {
    const Buffer keys = tiles.head_of(head, "keys", problem.keys, task, false);
    const Buffer turned_keys = tiles.head_of(head, "turned_keys", problem.keys, task, true);
    const Buffer turned_values = tiles.head_of(head, "turned_values", problem.values, task, true);
    const auto own = [&](const Buffer& x) -> ElementRule {
      return [&](const Exprs& at) { return x[concat(task, at)]; };
    };
    for (const Buffer& sums : {all.keys, all.values})
      head.store(slice(sums->shape, 2), own(sums),
                 [&](const Exprs&) { return make_const(type, 0); });
    head.repeat(tiles.count, [&](StageGroup& stages, const Expr& number) {
      const Exprs tile = concat(task, {number});
      const Buffer asked = tiles.rows_of(stages, "asked", problem.queries, tile);
      const Buffer results = tiles.rows_of(stages, "results", forward.result, tile);
      const Buffer log_totals = tiles.rows_of(stages, "log_totals", forward.log_totals, tile);
      const Buffer given = stages.compute("given", results->shape, [&](const Exprs& at) {
        const Exprs place = tiles.place(tile, at);
        return select(lt(place[2], gradient->shape[2]), gradient[place], 0);
      });
      const Buffer expected =
          stages.reduce("expected", {tiles.height}, Reducer::Sum, {given->shape[1]},
                        [&](const Exprs& at, const Exprs& step) {
                          return given[{at[0], step[0]}] * results[{at[0], step[0]}];
                        });
      const Buffer products = multiply_matrices(stages, "products", asked, turned_keys);
      const Buffer weights = stages.compute("weights", products->shape, [&](const Exprs& at) {
        return exponential(tiles.score(tile, at, products[at]) - log_totals[{at[0]}]);
      });
      const Buffer gains = multiply_matrices(stages, "gains", given, turned_values);
      const Buffer slopes = stages.compute("slopes", gains->shape, [&](const Exprs& at) {
        return weights[at] * (gains[at] - expected[{at[0]}]) * cast(type, problem.scale);
      });
      const Buffer for_queries = multiply_matrices(stages, "for_queries", slopes, keys);
      stages.store(
          for_queries->shape, [&](const Exprs& at) { return all.queries[tiles.place(tile, at)]; },
          [&](const Exprs& at) { return for_queries[at]; });
      const auto add_to = [&](const Buffer& sums, const Buffer& part) {
        stages.store(part->shape, own(sums),
                     [&](const Exprs& at) { return own(sums)(at) + part[at]; });
      };
      add_to(all.keys, multiply_matrices(stages, "for_keys", slopes, asked, true));
      add_to(all.values, multiply_matrices(stages, "for_values", weights, given, true));
    });
  });
  return {tiles.cropped(graph, all.queries), sum_shared_heads(graph, all.keys, problem.keys),
          sum_shared_heads(graph, all.values, problem.values)};
}

}  // namespace tw

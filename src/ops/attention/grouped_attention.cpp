#include "ops/attention/grouped_attention.h"

#include "ir/formulas.h"
#include "ops/movement.h"
#include "ops/procedure.h"
#include "ops/reductions.h"
#include "ops/stage_group.h"

namespace tw {
namespace {

constexpr int64_t kRowsPerTask = 48;
/// A task's keys start at a multiple of this, so that each keeps its lane in the sum of the
/// weights.
constexpr int64_t kKeyAlignment = 64;

}  // namespace

SamplePositions with_extremes(GraphBuilder& graph, const Buffer& positions) {
  const auto [least, most] = extremes(graph, positions);
  const Expr last = graph.as_size(maximum(most, 0));
  return {positions, graph.as_size(minimum(least, last)), last};
}

Buffer append_to_cache(GraphBuilder& graph, const Buffer& past, const Buffer& fresh,
                       const SamplePositions& starts, const Expr& capacity,
                       const std::string& name) {
  const Expr& count = fresh->shape[2];
  const Expr end = starts.most + count;
  graph.require(le(starts.most, past->shape[2]),
                "a sample has {} earlier positions, but the past cache has only {}",
                {starts.most, past->shape[2]});
  graph.require(le(end, capacity), "a sample has {} positions, but the total length is {}",
                {end, capacity});
  Buffer cache(name, fresh->type, graph.checked_shape(with_items(fresh->shape, {2}, {capacity})));
  graph.edit(past, cache, [&](const Expr& is_in_place) {
    Procedure code;
    const auto append = [&](const Var& task) {
      const Exprs head = unflatten_index(task, slice(cache->shape, 0, 2));
      const auto fill = [&](const Expr& first, const Expr& rows, const MatrixRule& element) {
        code.repeat(rows, [&](const Var& row) {
          code.repeat_in_vectors(cache->shape[3], kCopyLanes, [&](const Expr& feature) {
            code.set(cache[concat(head, {first + row, feature})], element(row, feature));
          });
        });
      };
      const auto rows_in = [&](const Buffer& x) {
        return
            [&](const Expr& row, const Expr& feature) { return x[concat(head, {row, feature})]; };
      };
      const Expr start = code.variable(starts.each[{head[0]}]);
      fill(0, select(is_in_place, 0, start), rows_in(past));
      fill(start, count, rows_in(fresh));
      fill(start + count, select(is_in_place, end, capacity) - (start + count),
           [](const Expr&, const Expr&) { return 0; });
    };
    code.repeat(cache->shape[0] * cache->shape[1], append, LoopKind::Parallel);
    return std::move(code).finish();
  });
  return cache;
}

// A hidden key adds an exact zero to each sum, so a query's result does not depend on its tile.
Buffer attend_in_groups(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        const Buffer& values, const GroupedAttention& how) {
  const DType type = accumulator_type(queries->type);
  const Expr& tokens = queries->shape[2];
  const Expr& heads = keys->shape[1];
  const Expr& size = queries->shape[3];
  const int64_t sharers = graph.simplify(queries->shape[1] / heads).as_int().value();
  // The tiles are equal, so the last may repeat the last query.
  const Expr tiles = graph.as_size(ceil_div(tokens, ceil_div(kRowsPerTask, sharers)));
  const Expr tile = graph.as_size(graph.read_size(ceil_div(tokens, maximum(tiles, 1))));
  const Expr rows = tile * sharers;
  const auto token_of = [&](const Exprs& task, const Expr& row) {
    return minimum(task[2] * tile + row / sharers, tokens - 1);
  };
  const auto head_of = [&](const Exprs& task, const Expr& row) {
    return task[1] * sharers + row % sharers;
  };
  const Exprs tasks = {queries->shape[0], heads, tiles};
  const Expr factor = how.scale ? Expr(*how.scale) : 1.0 / square_root(cast(kFloat64, size));
  const Buffer by_task = graph.compute(concat(tasks, {rows, size}), [&](const Exprs& at) {
    const Expr query = queries[{at[0], head_of(at, at[3]), token_of(at, at[3]), at[4]}];
    return cast(type, query) * cast(type, factor);
  });
  const Buffer result = graph.declare(queries->type, concat(tasks, {rows, values->shape[3]}));
  const auto attend = [&](StageGroup& stages, const Exprs& task) {
    const Expr& sample = task[0];
    const Expr& head = task[1];
    const Expr first = task[2] * tile;
    const Expr reach = how.window.behind ? how.starts.least + first - *how.window.behind : 0;
    const Expr begin = minimum(maximum(reach, 0), how.readable) / kKeyAlignment * kKeyAlignment;
    const Expr end = how.window.ahead
                         ? minimum(how.readable, how.starts.most + first + tile + *how.window.ahead)
                         : how.readable;
    const Exprs shape = {rows, end - begin};
    const auto cached = [&](const Buffer& cache, const Expr& key, const Expr& feature) {
      return cast(type, cache[{sample, head, begin + key, feature}]);
    };
    const Buffer products = stages.reduce(
        "products", shape, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& step) {
          return by_task[concat(task, {at[0], step[0]})] * cached(keys, at[1], step[0]);
        });
    const Buffer scores = stages.compute("scores", shape, [&](const Exprs& at) {
      const Expr token = token_of(task, at[0]);
      const Expr key = begin + at[1];
      Expr score =
          how.cap > 0 ? hyperbolic_tangent(products[at] / how.cap) * how.cap : products[at];
      if (const Buffer& bias = how.bias) {
        const Exprs whole = with_items(queries->shape, {3}, {bias->shape[3]});
        score =
            score + cast(type, bias[broadcast_index(bias->shape, whole,
                                                    {sample, head_of(task, at[0]), token, key})]);
      }
      return masked_score(
          how.window.shows(how.starts.each[{sample}] + token, key, how.lengths[{sample}]), score);
    });
    const auto along_rows = [&](const char* name, Reducer reducer, const Buffer& x) {
      return stages.reduce(name, {rows}, reducer, {shape[1]},
                           [&](const Exprs& at, const Exprs& step) { return x[{at[0], step[0]}]; });
    };
    const auto sink = [&](const Expr& row) {
      return how.sinks ? cast(type, how.sinks[{head_of(task, row)}]) : hidden_score(type);
    };
    const Buffer highest = along_rows("highest", Reducer::Max, scores);
    const Buffer peaks = stages.compute("peaks", {rows}, [&](const Exprs& at) {
      const Expr peak = maximum(highest[at], sink(at[0]));
      return select(eq(peak, hidden_score(type)), make_const(type, 0), peak);
    });
    const Buffer weights = stages.compute("weights", shape, [&](const Exprs& at) {
      return exponential(scores[at] - peaks[{at[0]}]);
    });
    const Buffer sums = along_rows("sums", Reducer::Sum, weights);
    // The weight at the peak is 1, so the bound only serves a query that sees nothing.
    const Buffer totals = stages.compute("totals", {rows}, [&](const Exprs& at) {
      return maximum(how.sinks ? sums[at] + exponential(sink(at[0]) - peaks[at]) : sums[at], 1.0);
    });
    const Buffer mixed =
        stages.reduce("mixed", {rows, values->shape[3]}, Reducer::Sum, {shape[1]},
                      [&](const Exprs& at, const Exprs& step) {
                        return weights[{at[0], step[0]}] * cached(values, step[0], at[1]);
                      });
    stages.store(
        mixed->shape, [&](const Exprs& at) { return result[concat(task, at)]; },
        [&](const Exprs& at) { return cast(result->type, mixed[at] / totals[{at[0]}]); });
  };
  add_tasks(graph, tasks, attend);
  const Exprs split = {queries->shape[0], tokens, heads, sharers, values->shape[3]};
  const Buffer by_token = graph.compute(split, [&](const Exprs& at) {
    return result[{at[0], at[2], at[1] / tile, at[1] % tile * sharers + at[3], at[4]}];
  });
  return reshape(graph, by_token, {split[0], tokens, product(slice(split, 2))});
}

}  // namespace tw

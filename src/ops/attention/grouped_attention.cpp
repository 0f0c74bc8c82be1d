#include "ops/attention/grouped_attention.h"

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/procedure.h"
#include "ops/reductions.h"
#include "ops/stage_group.h"

namespace tw {
namespace {

/// A prompt's task has this many queries, side by side in vectors.
constexpr int64_t kRowsOfPrompt = 48;
/// Up to this many tokens have a task each, whose vectors run along the keys.
constexpr int64_t kFewTokens = 4;

/// A task takes one head of the cache, and `rows` queries: those of each of its tokens in turn.
class GroupedTasks {
 public:
  GroupedTasks(GraphBuilder& graph, const Buffer& queries, const Buffer& keys, const Buffer& values,
               const GroupedAttention& how, bool is_prompt)
      : graph_(graph),
        queries_(queries),
        keys_(keys),
        values_(values),
        how_(how),
        is_prompt_(is_prompt),
        type_(accumulator_type(queries->type)),
        tokens_(queries->shape[2]),
        sharers_(graph.simplify(queries->shape[1] / keys->shape[1]).as_int().value()),
        rows_(is_prompt ? tw::round_up(sharers_, kRowsOfPrompt) : sharers_),
        tile_(rows_ / sharers_),
        tasks_{queries->shape[0], keys->shape[1], graph.as_size(ceil_div(tokens_, tile_))} {}

  Buffer run() {
    const Expr& size = queries_->shape[3];
    const Expr factor = how_.scale ? Expr(*how_.scale) : 1.0 / square_root(cast(kFloat64, size));
    scaled_ = graph_.compute(concat(tasks_, ordered(rows_, size)), [&](const Exprs& at) {
      const Exprs own = ordered(at[3], at[4]);
      const Expr query = queries_[{at[0], head_of(at, own[0]), token_of(at, own[0]), own[1]}];
      return cast(type_, query) * cast(type_, factor);
    });
    const Buffer result = graph_.declare(queries_->type, concat(tasks_, {rows_, size}));
    add_tasks(graph_, tasks_,
              [&](StageGroup& stages, const Exprs& task) { attend(stages, task, result); });
    const Exprs split = {tasks_[0], tokens_, tasks_[1], sharers_, size};
    const Buffer by_token = graph_.compute(split, [&](const Exprs& at) {
      return result[{at[0], at[2], at[1] / tile_, at[1] % tile_ * sharers_ + at[3], at[4]}];
    });
    return reshape(graph_, by_token, {split[0], tokens_, product(slice(split, 2))});
  }

 private:
  /// Puts the axis that vectors run along last. It is its own inverse.
  Exprs ordered(const Expr& row, const Expr& other) const {
    return is_prompt_ ? Exprs{other, row} : Exprs{row, other};
  }
  /// Rows to spare repeat the last token.
  Expr token_of(const Exprs& task, const Expr& row) const {
    return is_prompt_ ? minimum(task[2] * tile_ + row / sharers_, tokens_ - 1) : task[2];
  }
  Expr head_of(const Exprs& task, const Expr& row) const {
    return task[1] * sharers_ + row % sharers_;
  }

  /// Holds all that the task's queries see. The first follows from their own sample alone, since a
  /// key's place in a sum decides its rounding.
  Range keys_of(const Exprs& task) const {
    const auto& [behind, ahead] = how_.window;
    if (!ahead) return {0, maximum(how_.readable, 1)};
    const Expr first = task[2] * tile_;
    const Expr end = minimum(how_.readable, how_.starts.most + first + tile_ + *ahead);
    if (!behind) return {0, maximum(end, 1)};
    const Expr span = *behind + minimum(tile_, tokens_ - first) + *ahead;
    const Expr count = maximum(minimum(end, span), 1);
    return {clamp(how_.starts.each[{task[0]}] + first - *behind, 0, how_.readable - count), count};
  }

  Expr score(const Exprs& task, const Expr& row, const Expr& key, const Expr& product) const {
    const Expr token = token_of(task, row);
    Expr score = how_.cap > 0 ? hyperbolic_tangent(product / how_.cap) * how_.cap : product;
    if (const Buffer& bias = how_.bias) {
      const Exprs whole = with_items(queries_->shape, {3}, {bias->shape[3]});
      const Exprs at = {task[0], head_of(task, row), token, key};
      score = score + cast(type_, bias[broadcast_index(bias->shape, whole, at)]);
    }
    const Expr position = how_.starts.each[{task[0]}] + token;
    return masked_score(how_.window.shows(position, key, how_.lengths[{task[0]}]), score);
  }

  // A hidden key adds an exact zero to each sum, so longer samples in the batch change nothing.
  void attend(StageGroup& stages, const Exprs& task, const Buffer& result) const {
    const Range seen = keys_of(task);
    const Exprs shape = ordered(rows_, seen.extent);
    const auto row_of = [&](const Exprs& at) { return ordered(at[0], at[1])[0]; };
    const auto key_of = [&](const Exprs& at) { return ordered(at[0], at[1])[1]; };
    const auto cached = [&](const Buffer& cache, const Expr& key, const Expr& feature) {
      return cast(type_, cache[{task[0], task[1], seen.min + key, feature}]);
    };
    const auto along_keys = [&](const char* name, Reducer reducer, const Buffer& x) {
      return stages.reduce(
          name, {rows_}, reducer, {seen.extent},
          [&](const Exprs& at, const Exprs& key) { return x[ordered(at[0], key[0])]; });
    };
    const auto sink = [&](const Expr& row) {
      return how_.sinks ? cast(type_, how_.sinks[{head_of(task, row)}]) : hidden_score(type_);
    };
    const Buffer products =
        stages.reduce("products", shape, Reducer::Sum, {keys_->shape[3]},
                      [&](const Exprs& at, const Exprs& step) {
                        return scaled_[concat(task, ordered(row_of(at), step[0]))] *
                               cached(keys_, key_of(at), step[0]);
                      });
    const Buffer scores = stages.compute("scores", shape, [&](const Exprs& at) {
      return score(task, row_of(at), seen.min + key_of(at), products[at]);
    });
    const Buffer highest = along_keys("highest", Reducer::Max, scores);
    const Buffer peaks = stages.compute("peaks", {rows_}, [&](const Exprs& at) {
      const Expr peak = maximum(highest[at], sink(at[0]));
      return select(eq(peak, hidden_score(type_)), make_const(type_, 0), peak);
    });
    const Buffer weights = stages.compute("weights", shape, [&](const Exprs& at) {
      return exponential(scores[at] - peaks[{row_of(at)}]);
    });
    const Buffer sums = along_keys("sums", Reducer::Sum, weights);
    // The weight at the peak is 1, so the bound only serves a query that sees nothing.
    const Buffer totals = stages.compute("totals", {rows_}, [&](const Exprs& at) {
      return maximum(how_.sinks ? sums[at] + exponential(sink(at[0]) - peaks[at]) : sums[at], 1.0);
    });
    const Buffer mixed =
        stages.reduce("mixed", slice(result->shape, 3), Reducer::Sum, {seen.extent},
                      [&](const Exprs& at, const Exprs& key) {
                        return weights[ordered(at[0], key[0])] * cached(values_, key[0], at[1]);
                      });
    stages.store(
        mixed->shape, [&](const Exprs& at) { return result[concat(task, at)]; },
        [&](const Exprs& at) { return cast(result->type, mixed[at] / totals[{at[0]}]); });
  }

  GraphBuilder& graph_;
  const Buffer& queries_;
  const Buffer& keys_;
  const Buffer& values_;
  const GroupedAttention& how_;
  bool is_prompt_;
  DType type_;
  Expr tokens_;
  int64_t sharers_;
  int64_t rows_;
  /// The tokens of a task.
  int64_t tile_;
  Exprs tasks_;
  Buffer scaled_;
};

}  // namespace

SamplePositions with_greatest(GraphBuilder& graph, const Buffer& positions) {
  const Buffer most = reduce(graph, positions, Reducer::Max, {0}, false);
  return {positions, graph.as_size(maximum(most[{}], 0))};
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

WindowCache::WindowCache(GraphBuilder& graph, const Expr& capacity, GroupedAttention& how)
    : capacity_(capacity) {
  const Expr batch_of_rows = capacity - how.window.behind.value();
  graph.require(lt(0, batch_of_rows), "a cache of {} positions is shorter than the window",
                {capacity});
  const auto dropped_at = [&](const Expr& length) {
    return ceil_div(maximum(length - capacity, 0), batch_of_rows) * batch_of_rows;
  };
  const auto since_first_held = [&](const std::function<Expr(const Exprs&)>& position) {
    return elementwise(graph, {how.starts.each, how.lengths},
                       [&](const Exprs& v) { return position(v) - dropped_at(v[0]); });
  };
  firsts_ = since_first_held([&](const Exprs& v) { return dropped_at(maximum(v[0], v[1])); });
  ends_ = since_first_held([](const Exprs& v) { return v[1]; });
  how.starts = with_greatest(graph, since_first_held([](const Exprs& v) { return v[0]; }));
  how.lengths = ends_;
}

Buffer WindowCache::evict(GraphBuilder& graph, const Buffer& appended) const {
  return graph.compute(with_items(appended->shape, {2}, {capacity_}), [&](const Exprs& at) {
    const Expr row = firsts_[{at[0]}] + at[2];
    return select(lt(row, minimum(ends_[{at[0]}], appended->shape[2])),
                  appended[with_items(at, {2}, {row})], make_const(appended->type, 0));
  });
}

Buffer attend_in_groups(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        const Buffer& values, const GroupedAttention& how) {
  graph.require(lt(0, how.readable) | eq(queries.size(), 0), "there are queries, but no keys");
  const auto arm = [&](bool is_prompt) {
    return [&, is_prompt] {
      return std::vector{GroupedTasks(graph, queries, keys, values, how, is_prompt).run()};
    };
  };
  return graph.branch(lt(kFewTokens, queries->shape[2]), arm(true), arm(false))[0];
}

}  // namespace tw

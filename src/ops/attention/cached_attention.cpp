#include "ops/attention/cached_attention.h"

#include "ops/attention/masks.h"
#include "ops/normalization.h"

namespace tw {
namespace {

/// With this many queries in a tile, loading the keys and values costs little beside using them.
constexpr int64_t kEnoughQueries = 24;
constexpr double kLargestHalf = 65504;

/// An infinity would spoil the queries that give its position a weight of zero.
Expr to_finite_half(const Expr& x) {
  const Expr bounded = select(lt(-kLargestHalf, x), minimum(x, kLargestHalf), -kLargestHalf);
  return cast(kFloat16, bounded);
}

int64_t tokens_per_tile(int64_t token_multiple, int64_t queries_per_token) {
  for (int64_t tokens = 1; tokens < token_multiple; ++tokens) {
    if (token_multiple % tokens == 0 && tokens * queries_per_token >= kEnoughQueries) return tokens;
  }
  return token_multiple;
}

}  // namespace

KeyValueCache::KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads,
                             int64_t head_size, const Expr& pages)
    : keys_(graph.input(name + ".keys", kFloat16, {heads, pages, head_size, kCachePage})),
      values_(graph.input(name + ".values", kFloat16, {heads, pages, kCachePage, head_size})) {}

// A turned head has the first of all pairs in its first half, whichever features they were.
Buffer KeyValueCache::append(GraphBuilder& graph, const NewTokens& tokens,
                             const HeadOptions& options) const {
  const Expr& heads = keys_->shape[0];
  const Expr& size = keys_->shape[2];
  const Expr pairs = size / 2;
  const Expr sharers = options.query_heads / heads;
  Buffer queries = graph.declare(kFloat32, {heads, tokens.count, sharers, size});
  add_tasks(graph, {tokens.count}, [&](StageGroup& stages, const Exprs& task) {
    const Expr& token = task[0];
    const auto heads_of = [&](const MatrixRule& all, const Expr& count, const Buffer& gains) {
      const MatrixRule split = [=](const Expr& head, const Expr& feature) {
        return all(token, head * size + feature);
      };
      return gains ? rms_norm(stages, split, count, gains, options.epsilon) : split;
    };
    const MatrixRule query = heads_of(tokens.queries, options.query_heads, options.query_gains);
    const MatrixRule key = heads_of(tokens.keys, heads, options.key_gains);
    const MatrixRule value = heads_of(tokens.values, heads, {});
    const auto turned = [&](const MatrixRule& x, const Expr& head, const Expr& side,
                            const Expr& pair) {
      return tokens.turns.apply([&](const Expr& feature) { return x(head, feature); }, token, side,
                                pair);
    };
    stages.store(
        {heads, sharers, 2, pairs},
        [&](const Exprs& at) { return queries[{at[0], token, at[1], at[2] * pairs + at[3]}]; },
        [&](const Exprs& at) {
          return turned(query, at[0] * sharers + at[1], at[2], at[3]) * options.scale;
        });
    store(
        stages, tokens.position + token, {2, pairs},
        [&](const Exprs& at) { return turned(key, at[0], at[1], at[2]); },
        [&](const Exprs& at) { return value(at[0], at[1] * pairs + at[2]); });
  });
  return queries;
}

void KeyValueCache::store(StageGroup& stages, const Expr& position, const Exprs& shape,
                          const ElementRule& key, const ElementRule& value) const {
  const Exprs extents = concat({keys_->shape[0]}, shape);
  const auto feature = [&](const Exprs& at) { return flatten_index(slice(at, 1), shape); };
  const Expr page = position / kCachePage;
  const Expr slot = position % kCachePage;
  stages.store(
      extents, [&](const Exprs& at) { return keys_[{at[0], page, feature(at), slot}]; },
      [&](const Exprs& at) { return to_finite_half(key(at)); });
  stages.store(
      extents, [&](const Exprs& at) { return values_[{at[0], page, slot, feature(at)}]; },
      [&](const Exprs& at) { return to_finite_half(value(at)); });
}

// A masked position adds an exact zero to each sum, so a query's result does not depend on the tile
// that it is in.
Buffer KeyValueCache::attend(GraphBuilder& graph, const Buffer& queries, const Expr& position,
                             int64_t token_multiple) const {
  const Expr& heads = queries->shape[0];
  const Expr& tokens = queries->shape[1];
  const int64_t sharers = queries->shape[2].as_int().value();
  const Expr& size = queries->shape[3];
  const int64_t tile = tokens_per_tile(token_multiple, sharers);
  const Expr rows = tile * sharers;
  Buffer result = graph.declare(kFloat32, {tokens, heads * sharers * size});
  add_tasks(
      graph, {heads, graph.simplify(tokens / tile)}, [&](StageGroup& stages, const Exprs& task) {
        const Expr& head = task[0];
        const Expr first = task[1] * tile;
        const Expr pages = (position + first + (tile - 1)) / kCachePage + 1;
        const Exprs shape = {pages, rows, kCachePage};
        const Buffer products = stages.reduce(
            "products", shape, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& step) {
              return queries[{head, first + at[1] / sharers, at[1] % sharers, step[0]}] *
                     cast(kFloat32, keys_[{head, at[0], step[0], at[2]}]);
            });
        const Buffer scores = stages.compute("scores", shape, [&](const Exprs& at) {
          const Expr query = position + first + at[1] / sharers;
          return masked_score(kCausal.shows(query, at[0] * kCachePage + at[2]), products[at]);
        });
        const auto along_rows = [&](const char* name, Reducer reducer, const Buffer& x) {
          return stages.reduce(
              name, {rows}, reducer, {pages, kCachePage},
              [&](const Exprs& at, const Exprs& step) { return x[{step[0], at[0], step[1]}]; });
        };
        const Buffer peaks = along_rows("peaks", Reducer::Max, scores);
        const Buffer weights = stages.compute("weights", shape, [&](const Exprs& at) {
          return make_op(Op::Exp, {scores[at] - peaks[{at[1]}]});
        });
        const Buffer totals = along_rows("totals", Reducer::Sum, weights);
        const Buffer mixed =
            stages.reduce("mixed", {rows, size}, Reducer::Sum, {pages, kCachePage},
                          [&](const Exprs& at, const Exprs& step) {
                            return weights[{step[0], at[0], step[1]}] *
                                   cast(kFloat32, values_[{head, step[0], step[1], at[1]}]);
                          });
        stages.store(
            {tile, sharers, size},
            [&](const Exprs& at) {
              return result[{first + at[0], (head * sharers + at[1]) * size + at[2]}];
            },
            [&](const Exprs& at) {
              const Expr row = at[0] * sharers + at[1];
              return mixed[{row, at[2]}] / totals[{row}];
            });
      });
  return result;
}

}  // namespace tw

#include "ops/attention/paged_attention.h"

#include <cfloat>

#include "ir/formulas.h"
#include "ops/attention/masks.h"

namespace tw {
namespace {

/// With this many queries in a tile, loading the keys and values costs little beside using them.
constexpr int64_t kEnoughQueries = 24;
constexpr int64_t kLongestTile = 12;
/// Up to this many tokens are quicker one by one than in a tile that they do not fill.
constexpr int64_t kFewSingles = 2;
constexpr int64_t kTaskEntries = 3;
constexpr double kLargestHalf = 65504;

/// An infinity would spoil the queries that give its position a weight of zero.
Expr to_finite_half(const Expr& x) {
  const Expr bounded = select(lt(-kLargestHalf, x), minimum(x, kLargestHalf), -kLargestHalf);
  return cast(kFloat16, bounded);
}

Expr task_count(const Buffer& tasks) { return tasks->shape[0] / kTaskEntries; }

}  // namespace

int64_t tokens_per_tile(int64_t queries_per_key) {
  int64_t tokens = 1;
  while (tokens < kLongestTile &&
         (kLongestTile % tokens != 0 || tokens * queries_per_key < kEnoughQueries))
    ++tokens;
  return tokens;
}

AttentionTasks<std::vector<int64_t>> plan_attention(const std::vector<RowRun>& runs, int64_t rows,
                                                    int64_t tile) {
  AttentionTasks<std::vector<int64_t>> tasks{.first_parts = std::vector<int64_t>(rows),
                                             .part_strides = std::vector<int64_t>(rows)};
  int64_t parts = 0;
  const auto add = [&](std::vector<int64_t>& list, int64_t stride, int64_t row, RowRun run) {
    for (int64_t token = 0; token < run.count; ++token) {
      tasks.first_parts[row + token] = parts + token;
      tasks.part_strides[row + token] = stride;
    }
    int64_t pages = ceil_div(run.position + run.count, kCachePage);
    for (int64_t chunk = 0; pages > 0; ++chunk, pages -= kPagesPerChunk, parts += stride)
      list.insert(list.end(), {row, chunk, std::min(pages, kPagesPerChunk)});
  };
  for (const bool takes_singles : {true, false}) {
    int64_t row = 0;
    for (const auto& [position, count] : runs) {
      const int64_t tiled = count % tile > kFewSingles ? count : count - count % tile;
      for (int64_t at = tiled; takes_singles && at < count; ++at)
        add(tasks.singles, 1, row + at, {position + at, 1});
      for (int64_t at = 0; !takes_singles && at < tiled; at += tile)
        add(tasks.tiles, tile, row + at, {position + at, std::min(tile, tiled - at)});
      row += count;
    }
  }
  return tasks;
}

/// For each part and query: the highest score, the sum of the weights relative to it, and the sum
/// of the weighted values.
struct KeyValueCache::Parts {
  Buffer peaks;
  Buffer totals;
  Buffer mixes;
};

KeyValueCache::KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads,
                             int64_t head_size, const Expr& pages, PageTable table)
    : table_(std::move(table)),
      keys_(graph.input(name + ".keys", kFloat16, {pages, heads, head_size, kCachePage})),
      values_(graph.input(name + ".values", kFloat16, {pages, heads, kCachePage, head_size})) {}

void KeyValueCache::append(GraphBuilder& graph, const Buffer& keys, const Buffer& values) const {
  add_tasks(graph, {table_.rows()}, [&](StageGroup& stages, const Exprs& task) {
    const Expr& row = task[0];
    const Exprs extents = slice(keys->shape, 1);
    const Expr page =
        stages.name_index(table_.page(row, table_.position(row) / kCachePage), keys_->shape[0]);
    const Expr slot = stages.name_index(table_.position(row) % kCachePage, kCachePage);
    stages.store(
        extents, [&](const Exprs& at) { return keys_[{page, at[0], at[1], slot}]; },
        [&](const Exprs& at) { return to_finite_half(keys[{row, at[0], at[1]}]); });
    stages.store(
        extents, [&](const Exprs& at) { return values_[{page, at[0], slot, at[1]}]; },
        [&](const Exprs& at) { return to_finite_half(values[{row, at[0], at[1]}]); });
  });
}

// A masked position adds an exact zero to each sum, so a part does not depend on its tile.
Stmt KeyValueCache::find_parts(const Buffer& queries, const Buffer& tasks, int64_t tile,
                               const Parts& parts, const Expr& first_part, int64_t window) const {
  const Expr sharers = queries->shape[1] / keys_->shape[1];
  const Expr& size = queries->shape[2];
  const Expr rows = tile * sharers;
  const KeyWindow seen = window > 0 ? KeyWindow{window - 1, 0} : kCausal;
  const Exprs extents = {task_count(tasks), keys_->shape[1]};
  return task_loop(extents, [&](StageGroup& stages, const Exprs& task) {
    const auto entry = [&](int64_t index) { return tasks[{task[0] * kTaskEntries + index}]; };
    const Expr& head = task[1];
    const Expr first = stages.name_index(entry(0), table_.rows());
    const Expr in_chunk = table_.position(entry(0)) - entry(1) * kKeysPerChunk;
    const Expr skipped = window > 0
                             ? minimum(maximum(in_chunk - window + 1, 0) / kCachePage, entry(2) - 1)
                             : Expr(0);
    const Expr pages = stages.name_index(entry(2) - 1 - skipped, kPagesPerChunk) + 1;
    const Expr first_page = stages.name_index(
        table_.starts[{entry(0)}] + entry(1) * kPagesPerChunk + skipped, table_.pages->shape[0]);
    // Of the first query, from a chunk before the first key, since a tile may start there.
    const int64_t furthest = 2 * kKeysPerChunk + window;
    const Expr position = stages.name_index(
        minimum(kKeysPerChunk + in_chunk - skipped * kCachePage, furthest), furthest + 1);
    const auto page = [&](const Expr& index) { return table_.pages[{first_page + index}]; };
    const Exprs shape = {pages, rows, kCachePage};
    // A tile that is not full reads on into the rows that follow. Its spare parts are not merged.
    const Buffer asked = stages.compute("asked", {rows, size}, [&](const Exprs& at) {
      const Expr row = minimum(first + at[0] / sharers, table_.rows() - 1);
      return queries[{row, head * sharers + at[0] % sharers, at[1]}];
    });
    const Buffer products = stages.reduce(
        "products", shape, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& step) {
          return asked[{at[1], step[0]}] *
                 cast(kFloat32, keys_[{page(at[0]), head, step[0], at[2]}]);
        });
    const Buffer scores = stages.compute("scores", shape, [&](const Exprs& at) {
      const Expr key = kKeysPerChunk + at[0] * kCachePage + at[2];
      return masked_score(seen.shows(position + at[1] / sharers, key), products[at]);
    });
    const auto along_rows = [&](const char* name, Reducer reducer, const Buffer& x) {
      return stages.reduce(
          name, {rows}, reducer, {pages, kCachePage},
          [&](const Exprs& at, const Exprs& step) { return x[{step[0], at[0], step[1]}]; });
    };
    const Buffer peaks = along_rows("peaks", Reducer::Max, scores);
    const Buffer weights = stages.compute("weights", shape, [&](const Exprs& at) {
      // A query may see none of a chunk's keys.
      return exponential(scores[at] - maximum(peaks[{at[1]}], double{-FLT_MAX}));
    });
    const Buffer totals = along_rows("totals", Reducer::Sum, weights);
    const Buffer mixes =
        stages.reduce("mixes", {rows, size}, Reducer::Sum, {pages, kCachePage},
                      [&](const Exprs& at, const Exprs& step) {
                        return weights[{step[0], at[0], step[1]}] *
                               cast(kFloat32, values_[{page(step[0]), head, step[1], at[1]}]);
                      });
    const auto keep = [&](const Buffer& own, const Buffer& all) {
      stages.store(
          concat({tile, sharers}, slice(own->shape, 1)),
          [&](const Exprs& at) {
            return all[concat({first_part + task[0] * tile + at[0], head * sharers + at[1]},
                              slice(at, 2))];
          },
          [&](const Exprs& at) { return own[concat({at[0] * sharers + at[1]}, slice(at, 2))]; });
    };
    keep(peaks, parts.peaks);
    keep(totals, parts.totals);
    keep(mixes, parts.mixes);
  });
}

Buffer KeyValueCache::merge(GraphBuilder& graph, const Parts& parts,
                            const AttentionTasks<Buffer>& tasks, const Buffer& sinks) const {
  const Expr& part_count = parts.mixes->shape[0];
  const Expr& heads = parts.mixes->shape[1];
  const Expr& size = parts.mixes->shape[2];
  Buffer result = graph.declare(kFloat32, {table_.rows(), heads * size});
  add_tasks(graph, {table_.rows()}, [&](StageGroup& stages, const Exprs& task) {
    const Expr& row = task[0];
    const Expr chunks = stages.name_index(table_.position(row) / kKeysPerChunk, part_count) + 1;
    const Expr first = stages.name_index(tasks.first_parts[{row}], part_count);
    const Expr stride = stages.name_index(tasks.part_strides[{row}], kLongestTile + 1);
    const auto part = [&](const Expr& chunk) { return first + chunk * stride; };
    const Buffer peaks = stages.reduce(
        "peaks", {heads}, Reducer::Max, {chunks},
        [&](const Exprs& at, const Exprs& step) { return parts.peaks[{part(step[0]), at[0]}]; });
    const Buffer factors = stages.compute("factors", {chunks, heads}, [&](const Exprs& at) {
      return exponential(parts.peaks[{part(at[0]), at[1]}] - peaks[{at[1]}]);
    });
    const auto weighed = [&](const char* name, const Buffer& all) {
      return stages.reduce(name, slice(all->shape, 1), Reducer::Sum, {chunks},
                           [&](const Exprs& at, const Exprs& step) {
                             return factors[{step[0], at[0]}] * all[concat({part(step[0])}, at)];
                           });
    };
    const Buffer totals = weighed("totals", parts.totals);
    const Buffer mixes = weighed("mixes", parts.mixes);
    const Buffer divisors =
        !sinks ? totals : stages.compute("divisors", {heads}, [&](const Exprs& at) {
          return totals[at] + exponential(sinks[at] - peaks[at]);
        });
    stages.store(
        {heads, size}, [&](const Exprs& at) { return result[{row, at[0] * size + at[1]}]; },
        [&](const Exprs& at) { return mixes[at] / divisors[{at[0]}]; });
  });
  return result;
}

Buffer KeyValueCache::attend(GraphBuilder& graph, const Buffer& queries,
                             const AttentionTasks<Buffer>& tasks, int64_t tile,
                             const PagedAttentionOptions& options) const {
  const Expr singles = task_count(tasks.singles);
  const Exprs shape = {singles + task_count(tasks.tiles) * tile, queries->shape[1]};
  const Parts parts{graph.declare(kFloat32, shape), graph.declare(kFloat32, shape),
                    graph.declare(kFloat32, concat(shape, {queries->shape[2]}))};
  graph.kernel(make_seq({find_parts(queries, tasks.singles, 1, parts, 0, options.window),
                         find_parts(queries, tasks.tiles, tile, parts, singles, options.window)}));
  return merge(graph, parts, tasks, options.sinks);
}

}  // namespace tw

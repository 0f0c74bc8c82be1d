#include "ops/attention/paged_attention.h"

#include <cfloat>

#include "ir/bytes.h"
#include "ir/formulas.h"
#include "ops/attention/masks.h"

namespace tw {
namespace {

/// With this many queries in a tile, loading the keys and values costs little beside using them.
constexpr int64_t kEnoughQueries = 24;
constexpr int64_t kLongestTile = 12;
constexpr int64_t kTaskEntries = 3;
constexpr double kLargestHalf = 65504;
constexpr int64_t kFeaturesPerScale = 32;

/// An infinity would spoil the queries that give its position a weight of zero.
Expr bounded(const Expr& x) {
  return select(lt(-kLargestHalf, x), minimum(x, kLargestHalf), -kLargestHalf);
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

/// For each part and query: the highest score, the sum of the weights relative to it, and the sum
/// of the weighted values.
struct KeyValueCache::Parts {
  Buffer peaks;
  Buffer totals;
  Buffer mixes;
};

Exprs KeyValueCache::Half::place(const Exprs& at) const {
  return has_features_last ? Exprs{at[0], at[1], at[3], at[2]} : at;
}

Expr KeyValueCache::Half::operator[](const Exprs& at) const {
  Expr code = cast(kFloat32, codes[place(at)]);
  return scales ? code * scales[place(with_items(at, {2}, {at[2] / group}))] : code;
}

void KeyValueCache::Half::store(StageGroup& stages, const Expr& page, const Expr& position,
                                const Exprs& extents, const ElementRule& x) const {
  const auto in = [&](const Buffer& all) {
    return [&](const Exprs& at) { return all[place({page, at[0], at[1], position})]; };
  };
  if (!scales) {
    stages.store(extents, in(codes),
                 [&](const Exprs& at) { return cast(kFloat16, bounded(x(at))); });
    return;
  }
  const Exprs groups = {extents[0], extents[1] / group};
  const Buffer peaks = stages.reduce(
      "peaks", groups, Reducer::Max, {group}, [&](const Exprs& at, const Exprs& step) {
        return make_op(Op::Abs, {bounded(x({at[0], at[1] * group + step[0]}))});
      });
  const Buffer steps = stages.compute("steps", groups, [&](const Exprs& at) {
    return maximum(peaks[at] / double{INT8_MAX}, double{FLT_MIN});
  });
  stages.store(groups, in(scales), [&](const Exprs& at) { return steps[at]; });
  stages.store(extents, in(codes), [&](const Exprs& at) {
    const Expr code = bounded(x(at)) / steps[{at[0], at[1] / group}];
    return cast(kInt8, reinterpret(kInt32, code + kRoundingShift));
  });
}

KeyValueCache::KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads,
                             int64_t head_size, const Expr& pages, PageTable table, CacheType type)
    : table_(std::move(table)) {
  for (Half* half : {&keys_, &values_}) {
    const std::string own = name + (half == &keys_ ? ".keys" : ".values");
    half->group = head_size % kFeaturesPerScale == 0 ? kFeaturesPerScale : head_size;
    half->codes = graph.input(own, type == CacheType::Bytes ? kInt8 : kFloat16,
                              half->place({pages, heads, head_size, kCachePage}));
    if (type == CacheType::Bytes)
      half->scales = graph.input(own + ".scales", kFloat32,
                                 half->place({pages, heads, head_size / half->group, kCachePage}));
  }
}

void KeyValueCache::append(GraphBuilder& graph, const Buffer& keys, const Buffer& values) const {
  add_tasks(graph, {table_.rows()}, [&](StageGroup& stages, const Exprs& task) {
    const Expr& row = task[0];
    const Expr page = stages.name_index(table_.page(row, table_.position(row) / kCachePage),
                                        keys_.codes->shape[0]);
    const Expr position = stages.name_index(table_.position(row) % kCachePage, kCachePage);
    const auto store = [&](const Half& half, const Buffer& x) {
      half.store(stages, page, position, slice(x->shape, 1),
                 [&](const Exprs& at) { return x[concat({row}, at)]; });
    };
    store(keys_, keys);
    store(values_, values);
  });
}

// A masked position adds an exact zero to each sum, so a part does not depend on its tile.
Stmt KeyValueCache::find_parts(const Buffer& queries, const Buffer& tasks, int64_t tile,
                               const Parts& parts, const Expr& first_part, int64_t window) const {
  const Expr sharers = queries->shape[1] / keys_.codes->shape[1];
  const Expr& size = queries->shape[2];
  const Expr rows = tile * sharers;
  const KeyWindow seen = window > 0 ? KeyWindow{window - 1, 0} : kCausal;
  const Exprs extents = {task_count(tasks), keys_.codes->shape[1]};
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
          return asked[{at[1], step[0]}] * keys_[{page(at[0]), head, step[0], at[2]}];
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
    const Buffer mixes = stages.reduce("mixes", {rows, size}, Reducer::Sum, {pages, kCachePage},
                                       [&](const Exprs& at, const Exprs& step) {
                                         return weights[{step[0], at[0], step[1]}] *
                                                values_[{page(step[0]), head, at[1], step[1]}];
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

Buffer KeyValueCache::merge(GraphBuilder& graph, const Parts& parts, const AttentionTasks& tasks,
                            const Buffer& sinks) const {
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
                             const AttentionTasks& tasks, int64_t tile,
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

#pragma once

// Causal attention over keys and values that a caller keeps in pages.
//
// A text's keys are cut into chunks that start at fixed positions. A *part* is the softmax of one
// token over one chunk, and a token's result merges its parts in order. So a single token on a long
// text has work for all threads, and the same bits as it has in the middle of a prompt.
//
// With chunks of 512 and tiles of 4, a token at position 700 and a prompt at 510 to 513 give:
//
//   singles   (row 0, chunk 0) -> part 0          (row 0, chunk 1) -> part 1
//   tiles     (rows 1-4, chunk 0) -> parts 2-5    (rows 1-4, chunk 1) -> parts 6-9
//
// Row 1 merges part 2 alone, and row 3 merges parts 4 and 8.

#include "ops/attention/page_table.h"
#include "ops/stage_group.h"

namespace tw {

/// How many tokens of a prompt share one pass over the keys.
int64_t tokens_per_tile(int64_t queries_per_key);

/// The tasks of one call, as vectors of indices.
struct AttentionTasks {
  /// Three entries for each task: its first row, its chunk, and the pages of the chunk to read.
  Buffer singles;
  Buffer tiles;
  /// For each row: its first part, and the distance to its next.
  Buffer first_parts;
  Buffer part_strides;
};

struct PagedAttentionOptions {
  /// If not zero, a query sees only this many keys, its own among them.
  int64_t window = 0;
  /// If not null, a score for each head that takes its share of the softmax, but has no value.
  Buffer sinks;
};

enum class CacheType : std::uint8_t {
  Halves,
  /// Signed bytes, with a scale for each 32 features of a head.
  Bytes,
};

/// Inputs of the graph that it updates in place. Their first axis counts pages.
/// What they hold beyond the positions in use must be finite.
class KeyValueCache {
 public:
  KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads, int64_t head_size,
                const Expr& pages, PageTable table, CacheType type);

  // All three are (rows, heads, features). The queries may have a multiple of the cache's heads.
  void append(GraphBuilder& graph, const Buffer& keys, const Buffer& values) const;
  /// The result has the shape (rows, features of all heads).
  Buffer attend(GraphBuilder& graph, const Buffer& queries, const AttentionTasks& tasks,
                int64_t tile, const PagedAttentionOptions& options) const;

 private:
  struct Parts;

  /// The keys or the values, as (pages, heads, features, positions) or with the last two swapped.
  struct Half {
    Exprs place(const Exprs& at) const;
    /// At a page, a head, a feature and a position, in float32.
    Expr operator[](const Exprs& at) const;
    void store(StageGroup& stages, const Expr& page, const Expr& position, const Exprs& extents,
               const ElementRule& x) const;

    bool has_features_last = false;
    int64_t group = 0;
    Buffer codes;
    /// Null for float16.
    Buffer scales;
  };

  Stmt find_parts(const Buffer& queries, const Buffer& tasks, int64_t tile, const Parts& parts,
                  const Expr& first_part, int64_t window) const;
  Buffer merge(GraphBuilder& graph, const Parts& parts, const AttentionTasks& tasks,
               const Buffer& sinks) const;

  PageTable table_;
  Half keys_{false};
  Half values_{true};
};

}  // namespace tw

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

inline constexpr int64_t kPagesPerChunk = 16;
inline constexpr int64_t kKeysPerChunk = kPagesPerChunk * kCachePage;

/// How many tokens of a prompt share one pass over the keys.
int64_t tokens_per_tile(int64_t queries_per_key);

/// The tasks of one call, as vectors of indices.
template <class Indices>
struct AttentionTasks {
  /// Three entries for each task: its first row, its chunk, and the pages of the chunk to read.
  Indices singles;
  Indices tiles;
  /// For each row: its first part, and the distance to its next.
  Indices first_parts;
  Indices part_strides;
};

/// Neighbouring rows that continue one text.
struct RowRun {
  int64_t position = 0;
  int64_t count = 0;
};
/// Rows beyond those of the runs are padding, and must have positions in the first chunk.
AttentionTasks<std::vector<int64_t>> plan_attention(const std::vector<RowRun>& runs, int64_t rows,
                                                    int64_t tile);

struct PagedAttentionOptions {
  /// If not zero, a query sees only this many keys, its own among them.
  int64_t window = 0;
  /// If not null, a score for each head that takes its share of the softmax, but has no value.
  Buffer sinks;
};

/// Two inputs of the graph, in float16, that it updates in place. Their first axis counts pages.
/// What they hold beyond the positions in use must be finite.
class KeyValueCache {
 public:
  KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads, int64_t head_size,
                const Expr& pages, PageTable table);

  // All three are (rows, heads, features). The queries may have a multiple of the cache's heads.
  void append(GraphBuilder& graph, const Buffer& keys, const Buffer& values) const;
  /// The result has the shape (rows, features of all heads).
  Buffer attend(GraphBuilder& graph, const Buffer& queries, const AttentionTasks<Buffer>& tasks,
                int64_t tile, const PagedAttentionOptions& options) const;

 private:
  struct Parts;

  Stmt find_parts(const Buffer& queries, const Buffer& tasks, int64_t tile, const Parts& parts,
                  const Expr& first_part, int64_t window) const;
  Buffer merge(GraphBuilder& graph, const Parts& parts, const AttentionTasks<Buffer>& tasks,
               const Buffer& sinks) const;

  PageTable table_;
  Buffer keys_;
  Buffer values_;
};

}  // namespace tw

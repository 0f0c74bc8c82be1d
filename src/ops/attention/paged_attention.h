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
#include "ops/rotary.h"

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

/// The queries, keys and values of the tokens of one call. A row has a token's heads side by side.
struct NewTokens {
  MatrixRule queries;
  MatrixRule keys;
  MatrixRule values;
  Turns turns;
};

struct HeadOptions {
  /// A multiple of the cache's heads.
  int64_t query_heads = 0;
  /// What the products of queries and keys are multiplied by.
  double scale = 1;
  /// If not null, each head gets an RMS norm before it is turned.
  Buffer query_gains;
  Buffer key_gains;
  double epsilon = 0;
};

/// Two inputs of the graph, in float16, that it updates in place. Their first axis counts pages.
/// What they hold beyond the positions in use must be finite.
class KeyValueCache {
 public:
  KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads, int64_t head_size,
                const Expr& pages, PageTable table);

  /// Turns the queries and the keys, and stores the keys and the values. Returns the queries as
  /// `attend` takes them.
  Buffer append(GraphBuilder& graph, const NewTokens& tokens, const HeadOptions& options) const;
  /// The result has the shape (rows, features).
  Buffer attend(GraphBuilder& graph, const Buffer& queries, const AttentionTasks<Buffer>& tasks,
                int64_t tile) const;

 private:
  struct Parts;

  /// Adds stages that store one row. The rules take a head and indices that span its `shape`.
  void store(StageGroup& stages, const Expr& row, const Exprs& shape, const ElementRule& key,
             const ElementRule& value) const;
  Stmt find_parts(const Buffer& queries, const Buffer& tasks, int64_t tile, const Parts& parts,
                  const Expr& first_part) const;
  Buffer merge(GraphBuilder& graph, const Parts& parts, const AttentionTasks<Buffer>& tasks) const;

  PageTable table_;
  Buffer keys_;
  Buffer values_;
};

}  // namespace tw

#pragma once

// Causal attention over keys and values that a caller keeps from one call to the next.

#include "ops/rotary.h"
#include "ops/stage_group.h"

namespace tw {

/// The cache grows by this many positions at a time.
inline constexpr int64_t kCachePage = 32;

/// The queries, keys and values of the tokens of one call. A row has a token's heads side by side.
struct NewTokens {
  /// That of the first.
  Expr position;
  Expr count;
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

/// Two inputs of the graph, in float16, that it updates in place. What they hold beyond the
/// positions in use must be finite.
class KeyValueCache {
 public:
  KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads, int64_t head_size,
                const Expr& pages);

  /// Turns the queries and the keys, and stores the keys and the values. Returns the queries as
  /// `attend` takes them.
  Buffer append(GraphBuilder& graph, const NewTokens& tokens, const HeadOptions& options) const;

  /// `queries` has the shape (heads, tokens, queries per head, head size), and its first token is
  /// at `position`. Each query is scaled already. The result has the shape (tokens, features).
  /// The number of tokens must be a multiple of `token_multiple`.
  Buffer attend(GraphBuilder& graph, const Buffer& queries, const Expr& position,
                int64_t token_multiple) const;

 private:
  /// Adds stages that store one position. The rules take a head and indices that span its `shape`.
  void store(StageGroup& stages, const Expr& position, const Exprs& shape, const ElementRule& key,
             const ElementRule& value) const;

  Buffer keys_;
  Buffer values_;
};

}  // namespace tw

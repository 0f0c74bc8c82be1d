#pragma once

// Causal attention over keys and values that a caller keeps from one call to the next.

#include "ops/stage_group.h"

namespace tw {

/// The cache grows by this many positions at a time.
inline constexpr int64_t kCachePage = 32;

/// Two inputs of the graph, in float16, that it updates in place. What they hold beyond the
/// positions in use must be finite.
class KeyValueCache {
 public:
  KeyValueCache(GraphBuilder& graph, const std::string& name, int64_t heads, int64_t head_size,
                const Expr& pages);

  /// Adds stages that store one position. The rules take a head and indices that span its `shape`.
  void append(StageGroup& stages, const Expr& position, const Exprs& shape, const ElementRule& key,
              const ElementRule& value) const;

  /// `queries` has the shape (heads, tokens, queries per head, head size), and its first token is
  /// at `position`. Each query is scaled already. The result has the shape (tokens, features).
  /// The number of tokens must be a multiple of `token_multiple`.
  Buffer attend(GraphBuilder& graph, const Buffer& queries, const Expr& position,
                int64_t token_multiple) const;

 private:
  Buffer keys_;
  Buffer values_;
};

}  // namespace tw

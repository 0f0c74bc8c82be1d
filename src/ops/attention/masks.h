#pragma once

// What hides keys from queries. Scores are (batch, heads, queries, keys).

#include "graph/builder.h"

namespace tw {

/// How far before and after its own position a query sees. By default there is no limit.
struct KeyWindow {
  std::optional<int64_t> behind;
  std::optional<int64_t> ahead;

  /// Takes positions. If a `length` is given, the keys from there on are hidden too.
  Expr shows(const Expr& query, const Expr& key, const Expr& length = {}) const;
};
inline constexpr KeyWindow kCausal{.ahead = 0};

/// The score that a softmax gives no weight.
Expr hidden_score(DType type);
Expr masked_score(const Expr& is_visible, const Expr& score);

struct KeyMask {
  KeyWindow window;
  /// The position of the first query.
  Expr past = 0;
  /// The number of keys of each sample, or null. With these, the queries are a sample's last.
  Buffer lengths;
  /// Bools that show, or numbers to add, or null. It broadcasts against the scores, but hides the
  /// keys that it is too short for.
  Buffer given;

  /// Whether some query might see no key.
  bool may_hide_all() const { return given || lengths || window.behind; }
};
/// What to add to `scores`, or null if the mask is empty.
Buffer mask_bias(GraphBuilder& graph, const KeyMask& mask, const Buffer& scores);

/// BERT's mask, which lowers the scores of padding without hiding it outright.
struct PaddingMask {
  /// Integers, or null. Of the shape (batch, keys) or (batch, queries, keys), they are positive for
  /// what is no padding. A vector lists where each sample ends, and perhaps then where each starts.
  Buffer marks;
  double penalty = 0;
};
/// Adds the penalty, and hides what is outside the window. The first query is at `past`. If there
/// are keys after the last query, it sees them, as a lone query sees a whole cache.
Buffer mask_scores(GraphBuilder& graph, const Buffer& scores, const PaddingMask& padding,
                   const KeyWindow& window, const Expr& past);
/// The number of ones in each row of `marks`. If that is null, `batch` zeros of int32.
Buffer unpadded_lengths(GraphBuilder& graph, const Buffer& marks, const Expr& batch);

}  // namespace tw

#pragma once

#include <functional>

#include "ir/expr.h"

namespace tw {

/// This many neighbouring rows lie side by side, so that a vector holds one word of each.
inline constexpr int64_t kPanel = 32;
/// This many inputs share a scale when they are rounded to bytes.
inline constexpr int64_t kRun = 32;

inline Expr shifted(Op direction, const Expr& word, const Expr& places) {
  return make_op(direction, {word, cast(kInt32, places)});
}

/// `buffer` has the shape (panels, ..., kPanel).
inline Expr in_panel(const Buffer& buffer, const Expr& row, const Exprs& indices) {
  return buffer[concat(concat({row / kPanel}, indices), {row % kPanel})];
}

/// Quantised weights as a product of bytes reads them. Each is `scale * (code - zero) + offset`,
/// with a scale and an offset for each group of a row.
struct WordMatrix {
  using Factor = std::function<Expr(const Expr& row, const Expr& group)>;

  /// Whole panels, and whole runs.
  int64_t rows = 0;
  int64_t depth = 0;
  /// 16 or 32.
  int64_t group = 0;
  int zero = 0;
  /// Four unsigned codes: byte `b` of word `w` is weight `b * words() + w` of its group. In this
  /// order, a row of inputs is packed without moving anything between lanes.
  std::function<Expr(const Expr& row, const Expr& group, const Expr& index)> word;
  Factor scale;
  /// If there is one, `zero` is 0.
  Factor offset;

  int64_t words() const { return group / 4; }
};

}  // namespace tw

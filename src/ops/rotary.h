#pragma once

// Rotary position embedding (RoPE): each pair of a head's features turns by an angle that grows
// with the token's position.

#include "ops/stage_group.h"

namespace tw {

/// Turns the first features of each head of `x`, which is (batch, heads, positions, features). The
/// tables broadcast to (batch, positions, pairs). Feature 2i turns with 2i + 1 if
/// `pairs_neighbours`, and otherwise feature i with i + pairs.
Buffer rotate_heads(GraphBuilder& graph, const Buffer& x, const Buffer& cosines,
                    const Buffer& sines, bool pairs_neighbours);

/// The same with tables of (positions, pairs). `positions` is (batch, positions), or broadcasts to
/// it.
Buffer rotate_heads_at(GraphBuilder& graph, const Buffer& x, const Buffer& cosines,
                       const Buffer& sines, const Buffer& positions, bool pairs_neighbours);

/// The turn of each pair of features, for each token of one call. The tables are (tokens, 1,
/// pairs).
struct Turns {
  Buffer cosines;
  Buffer sines;
  bool pairs_neighbours = false;
};
/// `x` is (tokens, heads, features).
Buffer rotate_heads(GraphBuilder& graph, const Buffer& x, const Turns& turns);

struct RotaryOptions {
  bool pairs_neighbours = true;
  double base = 0;
  /// By how much the context is stretched, linearly or by YaRN.
  double stretch = 1;
  bool is_yarn = false;
  double magnitude = 1;
  int64_t original_context = 0;
  /// How much of the magnitude that YaRN adds is taken back.
  double yarn_damping = 0;
  /// Whether YaRN's blend starts and ends at whole pairs.
  bool yarn_truncates = true;
};

/// Works out the angles from the positions, for a model that has no tables of them.
class Rotary {
 public:
  /// Adds constant work that finds each pair's frequency. `divisors` has one for each, or is null.
  Rotary(GraphBuilder& graph, const RotaryOptions& options, int64_t head_size,
         const Buffer& divisors);

  /// `position` gives that of a token, which may be another for each pair.
  Turns turns(GraphBuilder& graph, const Expr& tokens, const MatrixRule& position) const;

 private:
  Buffer frequencies_;
  Expr magnitude_;
  bool pairs_neighbours_;
};

}  // namespace tw

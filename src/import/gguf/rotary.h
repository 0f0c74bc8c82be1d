#pragma once

// Rotary position embedding.

#include "import/gguf/settings.h"
#include "import/gguf/weights.h"

namespace tw::gguf {

/// The turn of each pair of features, for each token of one call.
struct Turns {
  Buffer cosines;
  Buffer sines;
  bool pairs_neighbours = false;

  /// The first (`side` 0) or second feature of a pair of `head`, once it is turned.
  Expr apply(const Row& head, const Expr& token, const Expr& side, const Expr& pair) const;
};

class Rotary {
 public:
  Rotary(GraphBuilder& graph, Weights& weights, const Settings& settings);

  Turns turns(GraphBuilder& graph, const Expr& position, const Expr& tokens) const;

 private:
  Buffer frequencies_;
  Expr magnitude_;
  bool pairs_neighbours_;
};

}  // namespace tw::gguf

#pragma once

// The loops of a scatter. However they are shared among threads, the updates of one element reach
// it in row-major order.

#include "ops/axes.h"

namespace tw {

/// How an element and the updates that reach it become one. An integer mean rounds down.
enum class Merge : std::uint8_t { Replace, Sum, Product, Min, Max, Mean };

/// What changes nothing when it is merged.
Expr neutral_element(Merge how, DType type);

using ElementPlace = std::function<Exprs(const Exprs&)>;

struct Destination {
  /// Where in the data the update at a point goes.
  ElementPlace place;
  /// The axes of the updates along which two may reach one element.
  Axes clashing;
};

/// These two take no mean.
Expr merge(Merge how, const Expr& old, const Expr& update);
Buffer merge_updates(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
                     const Destination& target);

}  // namespace tw

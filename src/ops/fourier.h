#pragma once

// Fourier transforms of any length, known or symbolic, in O(n log n).

#include "graph/builder.h"
#include "ops/butterflies.h"

namespace tw {

/// Many sequences of one length, by formula.
using Rows = std::function<Complex(const Expr& row, const Expr& position)>;
/// Loads the real (0) or imaginary (1) part of an element of a result.
using RowParts = std::function<Expr(const Expr& row, const Expr& position, const Expr& part)>;
using RealRows = std::function<Expr(const Expr& row, const Expr& position)>;

struct Transform {
  /// float32 or float64
  DType type;
  Expr rows;
  Expr length;
};

// The inverse transforms do not divide by the length.
RowParts fourier(GraphBuilder& graph, const Transform& transform, const Rows& x, bool inverse);
/// Gives the first length / 2 + 1 bins; the others mirror them.
RowParts real_fourier(GraphBuilder& graph, const Transform& transform, const RealRows& x);
/// Reads those bins.
RealRows inverse_real_fourier(GraphBuilder& graph, const Transform& transform, const Rows& bins);

}  // namespace tw

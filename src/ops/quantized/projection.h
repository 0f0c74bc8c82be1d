#pragma once

#include "ops/quantized/packed_matrix.h"
#include "ops/quantized/padded_rows.h"
#include "ops/routes.h"
#include "ops/stage_group.h"

namespace tw {

/// The dot product of each of `rows` inputs with each row of `weights`. Each run of 32 inputs is
/// first rounded to bytes with a scale of its own.
Buffer project(GraphBuilder& graph, const Expr& rows, const RowRule& input,
               const WordMatrix& weights);

struct LinearLayer {
  const WeightFormat* format = nullptr;
  /// As a PackedMatrix takes its sources.
  Buffer weights;
  /// In float32, or null.
  Buffer bias;
};

/// Linear layers that take the same input. Those of one format run as one, and quantised ones as in
/// `project`.
class Projections {
 public:
  /// Adds constant work that packs the weights.
  Projections(GraphBuilder& graph, const std::vector<LinearLayer>& layers);

  /// The result of each layer. The number of rows of `x` must come from `padded_rows`.
  std::vector<Buffer> apply(GraphBuilder& graph, const Buffer& x) const;
  /// For layers that are the matrices of all experts, one below the other, each of whole panels.
  /// `x` has a row for each visit, or if `rows_are_shared`, for each token.
  std::vector<Buffer> apply(GraphBuilder& graph, const Buffer& x, const Routes& routes,
                            bool rows_are_shared) const;
  /// For a single layer, as an embedding: the row of weights that each of `indices` names. They are
  /// not checked.
  Buffer look_up(GraphBuilder& graph, const Buffer& indices) const;

 private:
  struct Layer {
    size_t stack = 0;
    /// Its position in the stack.
    size_t source = 0;
    Expr outputs;
    Buffer bias;
  };

  std::vector<PackedMatrix> stacks_;
  std::vector<Layer> layers_;
};

}  // namespace tw

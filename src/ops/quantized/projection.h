#pragma once

#include "ops/quantized/packed_matrix.h"
#include "ops/stage_group.h"

namespace tw {

/// The dot product of each of `rows` inputs with each row of `weights`. Each run of 32 inputs is
/// first rounded to bytes with a scale of its own.
Buffer project(GraphBuilder& graph, const Expr& rows, const RowRule& input,
               const WordMatrix& weights);

/// The number of rows that Projections take in place of `count`. It fills their register tiles.
int64_t padded_rows(int64_t count);

struct LinearLayer {
  const WeightFormat* format = nullptr;
  /// As a PackedMatrix takes its sources.
  Buffer weights;
  /// In float32, or null.
  Buffer bias;
};

/// Linear layers that take the same input. Those of one format run as one, and quantised ones as in
/// `project`. The number of rows must come from `padded_rows`.
class Projections {
 public:
  Projections() = default;
  /// Adds constant work that packs the weights.
  Projections(GraphBuilder& graph, const std::vector<LinearLayer>& layers);

  /// The result of each layer.
  std::vector<MatrixRule> apply(GraphBuilder& graph, const Expr& rows, const RowRule& input) const;
  /// `base + scale * result`, for a single layer whose outputs fill whole panels.
  Buffer add_to(GraphBuilder& graph, const Buffer& base, double scale, const RowRule& input) const;
  /// For a single layer, as an embedding: `scale` times the row of weights that each of `indices`
  /// names. They are not checked.
  Buffer look_up(GraphBuilder& graph, const Buffer& indices, double scale) const;

 private:
  struct Layer {
    size_t stack = 0;
    /// Its position in the stack.
    size_t source = 0;
    Buffer bias;
  };

  std::vector<PackedMatrix> stacks_;
  std::vector<Layer> layers_;
};

}  // namespace tw

#pragma once

// A matrix of weights that stays in its own number format. It is packed once, into a layout that
// serves every target, every number of tokens, and the look-up of single rows.

#include "graph/builder.h"
#include "ops/procedure.h"
#include "ops/quantized/formats.h"
#include "ops/quantized/word_matrix.h"

namespace tw {

class PackedMatrix {
 public:
  /// Adds constant work that stacks the sources, each filled up to whole panels. A source has the
  /// shape (rows, blocks, bytes) if it is quantised, and otherwise (rows, depth).
  PackedMatrix(GraphBuilder& graph, const WeightFormat& format, const std::vector<Buffer>& sources);

  const WeightFormat& format() const { return *format_; }
  int64_t rows() const { return starts_.back(); }
  int64_t depth() const { return depth_; }
  /// The first row of a source.
  int64_t start(size_t source) const { return starts_[source]; }

  /// A weight as a float32.
  Expr element(const Expr& row, const Expr& column) const;

  /// For a quantised format. It must not outlive this.
  WordMatrix words() const;

 private:
  Expr word(const Expr& row, const Expr& group, const Expr& index) const;
  /// The scale is factor 0, and the offset factor 1.
  Expr factor(size_t which, const Expr& row, const Expr& group) const;
  void pack_unit(Procedure& code, const std::function<WeightFormat::BlockBytes(const Expr&)>& block,
                 const Expr& row, const Expr& unit) const;

  const WeightFormat* format_;
  int64_t depth_ = 0;
  std::vector<int64_t> starts_ = {0};
  Buffer values_;
};

}  // namespace tw

#pragma once

// A matrix of weights that stays in its own number format. It is packed once, into a layout that
// serves every target, every number of tokens, and the look-up of single rows.

#include "graph/builder.h"
#include "ops/procedure.h"

namespace tw {

/// This many neighbouring rows lie side by side, so that a vector holds one word of each.
inline constexpr int64_t kPanel = 32;

/// A quantised weight is `scale * (code - zero) + offset`, with one scale and offset per group.
struct WeightFormat {
  /// Gives the byte at a position in a block, as an int32 from 0 to 255.
  using BlockBytes = std::function<Expr(const Expr& position)>;
  /// Gives an int32 that belongs to the weight or the group at `index` in a block.
  using Field = std::function<Expr(const BlockBytes& byte, const Expr& index)>;

  /// A float16 per block, perhaps times an int8 per group.
  struct Factor {
    int64_t position = 0;
    Field multiplier;
  };

  std::string_view name;
  /// What the source is an array of. A uint16 is a bfloat16, and bytes are quantised blocks.
  DType stored = kUInt8;
  int64_t block = 1;
  int64_t block_bytes = 0;

  /// Of a code: 4, 5, 6 or 8.
  int bits = 0;
  int64_t group = 32;
  int zero = 0;
  Field code;
  Factor scale;
  /// A format has this or a `zero`, but not both. It has multipliers if the scale does.
  std::optional<Factor> offset;
  /// If not empty, the 16 bytes that the codes stand for.
  std::vector<int> table;

  bool is_quantized() const { return stored == kUInt8; }
  /// A word holds four codes: byte `b` of word `w` is weight `b * words() + w` of its group. In
  /// this order, a row of inputs is packed without moving anything between lanes.
  int64_t words() const { return group / 4; }
};

/// An element of an array that is not quantised, as a float32.
Expr widen(const Expr& stored);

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

  // The parts of a quantised format.
  /// Four unsigned codes.
  Expr word(const Expr& row, const Expr& group, const Expr& index) const;
  Expr scale(const Expr& row, const Expr& group) const { return factor(0, row, group); }
  Expr offset(const Expr& row, const Expr& group) const { return factor(1, row, group); }

 private:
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

#pragma once

// GGML's formats for weights, each described once.

#include "graph/builder.h"

namespace tw {

/// A quantised weight is `scale * (code - zero) + offset`, with one scale and offset per group.
struct WeightFormat {
  /// Gives the byte at a position in a block, as an int32 from 0 to 255.
  using BlockBytes = std::function<Expr(const Expr& position)>;
  /// Gives an int32 that belongs to the weight or the group at `index` in a block.
  using Field = std::function<Expr(const BlockBytes& byte, const Expr& index)>;

  /// A number per block, perhaps times an int8 per group.
  struct Factor {
    int64_t position = 0;
    Field multiplier;
    /// For an offset with multipliers: it is subtracted.
    bool is_negated = false;
    /// The number is no float16, but 2 to the power of a byte less 128.
    bool is_exponent = false;
  };

  std::string_view name;
  /// What the source is an array of. Bytes are quantised blocks.
  DType stored = kUInt8;
  int64_t block = 1;
  int64_t block_bytes = 0;

  /// Of a code: from 2 to 6, or 8.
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
  /// Of four codes each, in a group.
  int64_t words() const { return group / 4; }
};

/// By GGML's name, such as "Q4_K". Null if the format is not described.
const WeightFormat* find_weight_format(std::string_view name);

/// The weights, in this `shape` and `type`, that a vector of `bytes` holds in a quantised format.
/// A row must be whole blocks.
Buffer dequantize_blocks(GraphBuilder& graph, const Buffer& bytes, const WeightFormat& format,
                         const Exprs& shape, DType type);

}  // namespace tw

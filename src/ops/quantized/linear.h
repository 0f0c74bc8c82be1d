#pragma once

// Linear quantisation: a number is `scale * (code - zero)`. Codes round to even, and saturate.

#include "graph/builder.h"

namespace tw {

/// The scale and the zero point are each one number, a vector along `axis`, or a tensor that
/// broadcasts. A null one is zero.
struct Quantization {
  Buffer scale;
  Buffer zero;
  /// A negative one counts from the end.
  int64_t axis = 0;
  /// If positive, both have the shape of the codes, but one entry for this many along `axis`.
  int64_t block = 0;
};

struct CodeType {
  /// An integer, or a float of 8 bits.
  DType type;
  /// The type in which a number is divided by its scale.
  DType precision = kFloat32;
  /// Otherwise a number that is too large for a float becomes an infinity or a NaN.
  bool saturates = true;
};

Buffer quantize(GraphBuilder& graph, const Buffer& x, const Quantization& by,
                const CodeType& codes);
/// Works in float32, and gives this `type`.
Buffer dequantize(GraphBuilder& graph, const Buffer& codes, const Quantization& by, DType type);

struct Quantized {
  Buffer codes;
  Quantization by;
};
/// As uint8, with one scale and zero point that span all of `x` and zero.
Quantized quantize_dynamically(GraphBuilder& graph, const Buffer& x);

/// Codes less their zero point as int32, in which their products are exact.
Buffer subtract_zero(GraphBuilder& graph, const Buffer& codes, const Quantization& by);
/// Their matrix product. A vector of zero points is for the rows of `a`, or the columns of `b`.
Buffer integer_matmul(GraphBuilder& graph, Quantized a, Quantized b);
/// Sums of such products times the scales of both operands, in float32. Each axis is one of `sums`.
Buffer scale_sums(GraphBuilder& graph, const Buffer& sums, const Quantization& first,
                  const Quantization& second);
/// The two together.
Buffer quantized_matmul(GraphBuilder& graph, const Quantized& a, const Quantized& b);
/// Turns sums of such products into codes of the type of the result's zero point, in float32.
/// Each axis is one of `sums`.
Buffer requantize(GraphBuilder& graph, const Buffer& sums, const Quantization& first,
                  const Quantization& second, const Quantization& result);

}  // namespace tw

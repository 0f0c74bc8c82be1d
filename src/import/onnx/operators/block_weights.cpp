// ONNX Runtime's operators on weights that are quantised in blocks.

#include <bit>

#include "import/onnx/operators/quantization.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized/blocked_matrix.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// At this level the inputs may be rounded to bytes. All others are met by float32.
constexpr int64_t kAccuracyOfBytes = 4;

int bits_of(NodeView& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("'bits' must be 2, 4 or 8, not {}", bits);
  return static_cast<int>(bits);
}

int64_t positive(NodeView& node, const std::string& attribute,
                 std::optional<int64_t> fallback = {}) {
  const int64_t value = node.integer(attribute, fallback);
  if (value < 1 || value > INT32_MAX)
    fail("'{}' must be from 1 to {}, not {}", attribute, INT32_MAX, value);
  return value;
}

Outputs blocked_product(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const int bits = bits_of(node);
  const int64_t depth = positive(node, "K");
  const int64_t columns = positive(node, "N");
  const int64_t block = positive(node, "block_size");
  if (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block)))
    fail("'block_size' must be a power of two from 16 up, not {}", block);
  if (node.integer("weight_prepacked", 0) != 0) fail("its weights are packed for a GPU");
  if (node.has_input(4)) fail("the input 'g_idx' is not supported");
  const Buffer& x = node.input(0);
  require_floats(x);
  require_rank(x, 1, SIZE_MAX, "the input");
  graph.unify(x->shape.back(), depth, "the input's last extent and 'K'");

  const int64_t blocks = ceil_div(depth, block);
  const auto by_rows = [&](size_t position, int64_t length, const char* what) {
    graph.unify(node.input(position).size(), columns * length,
                fmt::format("the number of {} and what 'N', 'K' and 'block_size' need", what));
    return reshape(graph, node.input(position), {columns, length});
  };
  Quantized weights{
      unpack_codes(graph, by_rows(1, blocks * block * bits / 8, "bytes of weights"), bits, depth),
      {.scale = by_rows(2, blocks, "scales"), .axis = 1, .block = block}};
  if (node.has_input(3)) {
    weights.by.zero =
        node.input(3)->type.is_float()
            ? by_rows(3, blocks, "zero points")
            : unpack_codes(graph, by_rows(3, ceil_div(blocks * bits, 8), "bytes of zero points"),
                           bits, blocks);
  }
  const Buffer bias = node.optional_input(5);
  if (bias) require_shape(graph, bias, {columns}, "the bias");
  if (node.integer("accuracy_level", 0) == kAccuracyOfBytes)
    return rounded_matmul(graph, x, weights, bits, bias);
  if (!weights.by.zero) weights.by.zero = graph.literal(kUInt8, {}, {1 << (bits - 1)});
  const Buffer matrix =
      transpose_matrices(graph, dequantize(graph, weights.codes, weights.by, kFloat32));
  Buffer y = matmul(graph, convert(graph, x, kFloat32), matrix);
  if (bias) y = elementwise(graph, Op::Add, {y, convert(graph, bias, kFloat32)});
  return convert(graph, y, x->type);
}

Outputs blocked_gather(NodeView& node) {
  GraphBuilder& graph = node.graph;
  Quantized table = quantized_input(node, 0, 2, 3);
  Quantization& by = table.by;
  require_rank(table.codes, 1, SIZE_MAX, "the data");
  require_rank(by.scale, table.codes.rank(), table.codes.rank(), "the scales");
  by.axis = node.integer("quantize_axis", 1);
  by.block = positive(node, "block_size", 128);
  const int bits = bits_of(node);
  if (table.codes->type == kUInt8) {
    table.codes = unpack_codes(graph, table.codes, bits, table.codes->shape.back() * (8 / bits));
    by.zero = by.zero ? unpack_codes(graph, by.zero, bits, by.scale->shape.back())
                      : graph.literal(kUInt8, {}, {1 << (bits - 1)});
  }
  const size_t axis = resolve_axis(node.integer("gather_axis", 0), table.codes.rank());
  return gather(graph, dequantize(graph, table.codes, by, by.scale->type), node.input(1), axis);
}

}  // namespace

OperatorTable block_weight_operators() {
  return {
      {"com.microsoft::GatherBlockQuantized", blocked_gather},
      {"com.microsoft::MatMulNBits", blocked_product},
  };
}

}  // namespace tw::onnx

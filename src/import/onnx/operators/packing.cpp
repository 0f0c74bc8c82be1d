// Small codes packed into words, and blocks of quantised weights.

#include <locale>

#include "import/onnx/operator.h"
#include "ops/quantized/bit_packing.h"
#include "ops/quantized/formats.h"

namespace tw::onnx {
namespace {

BitPacking packing_of(NodeView& node, DType word) {
  if (word != kUInt8 && word != kUInt32) fail("words must be uint8 or uint32, not {}", word.name());
  if (node.has("bits") == (node.has("radix") || node.has("group_size")))
    fail("either 'bits', or 'radix' and 'group_size', must be given");
  if (node.has("bits"))
    return {word, int64_t{1} << std::clamp<int64_t>(node.integer("bits"), 0, 9)};
  return {word, node.integer("radix"), node.integer("group_size")};
}

Outputs pack(NodeView& node) {
  const Buffer& x = node.input(0);
  if (x->type != kUInt8) fail("the codes must be uint8, not {}", x->type.name());
  const DType word = node.has("output_type") ? element_type(node.integer("output_type")) : kUInt8;
  const BitPacking packing = packing_of(node, word);
  return pack_codes(node.graph, x, resolve_axis(node.integer("axis", -1), x.rank()), packing);
}

Outputs unpack(NodeView& node) {
  const Buffer& x = node.input(0);
  const BitPacking packing = packing_of(node, x->type);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  return unpack_codes(node.graph, x, axis, packing, whole_size(node.graph, node.scalar(1)));
}

const WeightFormat& block_format_of(NodeView& node) {
  const std::vector<std::string> known = {"gguf:iq4_nl", "gguf:mxfp4", "gguf:q2_k", "gguf:q4_0",
                                          "gguf:q4_1",   "gguf:q5_0",  "gguf:q5_1", "gguf:q8_0"};
  const std::string given = node.text("format");
  if (!contains(known, given))
    fail("the format '{}' is not among those supported: {}", given, join(known));
  std::string name = given.substr(given.find(':') + 1);
  for (char& letter : name) letter = std::toupper(letter, std::locale::classic());
  return *find_weight_format(name);
}

Outputs dequantize_packed(NodeView& node) {
  const Buffer& x = node.input(0);
  if (x->type != kUInt8) fail("the blocks must be uint8, not {}", x->type.name());
  const WeightFormat& format = block_format_of(node);
  const Dims dims = node.integers("shape");
  if (dims.empty() || dims.back() % format.block != 0)
    fail("the last extent of the shape must be a multiple of {}", format.block);
  const Exprs shape = node.graph.checked_shape({dims.begin(), dims.end()});
  return dequantize_blocks(node.graph, x, format, shape,
                           element_type(node.integer("output_dtype", 1)));
}

}  // namespace

OperatorTable packing_operators() {
  return {{"DequantizePacked", dequantize_packed}, {"Pack", pack}, {"Unpack", unpack}};
}

}  // namespace tw::onnx

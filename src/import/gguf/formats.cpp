#include "import/gguf/formats.h"

namespace tw::gguf {
namespace {

using BlockBytes = WeightFormat::BlockBytes;
using Field = WeightFormat::Field;

/// `width` bits per weight, from byte `start` on. The first `run` weights take the lowest bits of
/// `run` bytes, the next ones take the bits above, and so on until those bytes are full.
Field bit_plane(int64_t start, int width, int64_t run) {
  return [=](const BlockBytes& byte, const Expr& i) {
    const int64_t layers = 8 / width;
    const Expr packed = byte(start + i / (run * layers) * run + i % run);
    return make_op(Op::ShiftRight, {packed, cast(kInt32, i / run % layers * width)}) &
           ((1 << width) - 1);
  };
}

Field with_high_bits(const Field& low, const Field& high) {
  return [=](const BlockBytes& byte, const Expr& i) { return low(byte, i) | high(byte, i) * 16; };
}

/// The scale (`part` 0) or minimum (1) of a K-quant's group. Groups 0 to 3 take six bits of a byte
/// each. The others take the two bits left there, above a nibble of the last four bytes.
Field six_bit_factor(int part, int sign) {
  return [=](const BlockBytes& byte, const Expr& group) {
    const Expr own = byte(4 + 4 * part + group % 4);
    const Expr nibble = make_adapted(Op::ShiftRight, {byte(12 + group % 4), 4 * part}) & 15;
    const Expr top = make_adapted(Op::ShiftRight, {own, 6});
    return select(lt(group, 4), own & 63, nibble | top * 16) * sign;
  };
}

WeightFormat plain(std::string_view name, DType type) {
  return {.name = name, .stored = type, .block_bytes = type.bytes()};
}

/// 32 weights after a scale, and after an offset if they have no zero in the middle.
WeightFormat small_block(std::string_view name, int bits, bool has_offset) {
  const int64_t header = has_offset ? 4 : 2;
  WeightFormat format{.name = name, .block = 32, .block_bytes = header + 4 * bits, .bits = bits};
  format.code = bits == 4 ? bit_plane(header, 4, 16)
                          : with_high_bits(bit_plane(header + 4, 4, 16), bit_plane(header, 1, 1));
  format.zero = has_offset ? 0 : 1 << (bits - 1);
  if (has_offset) format.offset = {2};
  return format;
}

WeightFormat q8_0() {
  WeightFormat format = small_block("Q8_0", 8, false);
  format.code = [](const BlockBytes& byte, const Expr& i) { return (byte(2 + i) + 128) & 255; };
  return format;
}

WeightFormat iq4_nl() {
  WeightFormat format = small_block("IQ4_NL", 4, false);
  format.zero = 128;
  for (const int level : {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113})
    format.table.push_back(level + format.zero);
  return format;
}

WeightFormat k_quant(std::string_view name, int bits) {
  return {.name = name,
          .block = 256,
          .block_bytes = 16 + 32 * bits,
          .bits = bits,
          .code = bits == 4 ? bit_plane(16, 4, 32)
                            : with_high_bits(bit_plane(48, 4, 32), bit_plane(16, 1, 32)),
          .scale = {0, six_bit_factor(0, 1)},
          .offset = {{2, six_bit_factor(1, -1)}}};
}

WeightFormat q6_k() {
  return {
      .name = "Q6_K",
      .block = 256,
      .block_bytes = 210,
      .bits = 6,
      .group = 16,
      .zero = 32,
      .code = with_high_bits(bit_plane(0, 4, 64), bit_plane(128, 2, 32)),
      .scale = {208, [](const BlockBytes& byte, const Expr& group) { return byte(192 + group); }}};
}

const std::map<std::uint32_t, WeightFormat>& formats() {
  static const std::map<std::uint32_t, WeightFormat> all = {
      {0, plain("F32", kFloat32)},
      {1, plain("F16", kFloat16)},
      {2, small_block("Q4_0", 4, false)},
      {3, small_block("Q4_1", 4, true)},
      {6, small_block("Q5_0", 5, false)},
      {7, small_block("Q5_1", 5, true)},
      {8, q8_0()},
      {12, k_quant("Q4_K", 4)},
      {13, k_quant("Q5_K", 5)},
      {14, q6_k()},
      {20, iq4_nl()},
      {30, plain("BF16", kUInt16)},
  };
  return all;
}

}  // namespace

const WeightFormat* find_format(std::uint32_t type) {
  const auto found = formats().find(type);
  return found == formats().end() ? nullptr : &found->second;
}

std::string type_name(std::uint32_t type) {
  static const std::map<std::uint32_t, const char*> others = {
      {9, "Q8_1"},    {10, "Q2_K"},    {11, "Q3_K"},  {15, "Q8_K"},  {16, "IQ2_XXS"},
      {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {21, "IQ3_S"}, {22, "IQ2_S"},
      {23, "IQ4_XS"}, {24, "I8"},      {25, "I16"},   {26, "I32"},   {27, "I64"},
      {28, "F64"},    {29, "IQ1_M"},   {34, "TQ1_0"}, {35, "TQ2_0"}, {39, "MXFP4"}};
  if (const WeightFormat* format = find_format(type)) return std::string(format->name);
  return others.contains(type) ? others.at(type) : fmt::format("number {}", type);
}

std::vector<std::string> format_names() {
  return map(formats(), [](const auto& entry) { return std::string(entry.second.name); });
}

}  // namespace tw::gguf

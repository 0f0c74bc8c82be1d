#include "ops/quantized/formats.h"

#include "ops/axes.h"

namespace tw {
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

Field with_high_bits(const Field& low, const Field& high, int low_bits = 4) {
  return [=](const BlockBytes& byte, const Expr& i) {
    return low(byte, i) | high(byte, i) * (1 << low_bits);
  };
}

/// The scale (`part` 0) or minimum (1) of a K-quant's group. Groups 0 to 3 take six bits of a byte
/// each. The others take the two bits left there, above a nibble of the last four bytes.
Field six_bit_factor(int part) {
  return [=](const BlockBytes& byte, const Expr& group) {
    const Expr own = byte(4 + 4 * part + group % 4);
    const Expr nibble = make_adapted(Op::ShiftRight, {byte(12 + group % 4), 4 * part}) & 15;
    const Expr top = make_adapted(Op::ShiftRight, {own, 6});
    return select(lt(group, 4), own & 63, nibble | top * 16);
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

/// The codes stand for these signed bytes.
WeightFormat with_levels(WeightFormat format, const std::vector<int>& levels) {
  format.zero = -std::ranges::min(levels);
  format.table = map(levels, [&](int level) { return level + format.zero; });
  return format;
}

WeightFormat with_iq4_levels(const WeightFormat& format) {
  return with_levels(format,
                     {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

/// Six bits for each group, of which 32 stands for zero.
Field centred(const Field& low, const Field& high) {
  return [both = with_high_bits(low, high)](const BlockBytes& byte, const Expr& group) {
    return both(byte, group) - 32;
  };
}

WeightFormat iq4_xs() {
  return with_iq4_levels({.name = "IQ4_XS",
                          .block = 256,
                          .block_bytes = 136,
                          .bits = 4,
                          .code = bit_plane(8, 4, 16),
                          .scale = {0, centred(bit_plane(4, 4, 1), bit_plane(2, 2, 1))}});
}

WeightFormat q3_k() {
  return {.name = "Q3_K",
          .block = 256,
          .block_bytes = 110,
          .bits = 3,
          .group = 16,
          .zero = 4,
          .code = with_high_bits(bit_plane(32, 2, 32), bit_plane(0, 1, 32), 2),
          .scale = {108, centred(bit_plane(96, 4, 8), bit_plane(104, 2, 4))}};
}

WeightFormat k_quant(std::string_view name, int bits) {
  return {.name = name,
          .block = 256,
          .block_bytes = 16 + 32 * bits,
          .bits = bits,
          .code = bits == 4 ? bit_plane(16, 4, 32)
                            : with_high_bits(bit_plane(48, 4, 32), bit_plane(16, 1, 32)),
          .scale = {0, six_bit_factor(0)},
          .offset = {{.position = 2, .multiplier = six_bit_factor(1), .is_negated = true}}};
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

/// A byte for each group, with the multiplier of the scale below that of the offset.
WeightFormat q2_k() {
  const auto nibble = [](int place) -> Field {
    return [=](const BlockBytes& byte, const Expr& group) {
      return make_adapted(Op::ShiftRight, {byte(group), place}) & 15;
    };
  };
  return {.name = "Q2_K",
          .block = 256,
          .block_bytes = 84,
          .bits = 2,
          .group = 16,
          .code = bit_plane(16, 2, 32),
          .scale = {80, nibble(0)},
          .offset = {{.position = 82, .multiplier = nibble(4), .is_negated = true}}};
}

/// The levels are twice the 4-bit floats, and the scale is half of the 8-bit one.
WeightFormat mxfp4() {
  return with_levels({.name = "MXFP4",
                      .block = 32,
                      .block_bytes = 17,
                      .bits = 4,
                      .code = bit_plane(1, 4, 16),
                      .scale = {.is_exponent = true}},
                     {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
}

/// A factor of one group as a float32, apart from its minus sign.
Expr read_factor(const WeightFormat::Factor& factor, const BlockBytes& byte, const Expr& group) {
  const Expr first = byte(factor.position);
  // A float64's exponent has a bias of 1023, and starts at bit 52.
  const Expr number =
      factor.is_exponent
          ? reinterpret(kFloat64,
                        make_adapted(Op::ShiftLeft, {cast(kInt64, first) + (1023 - 128), 52}))
          : reinterpret(kFloat16, cast(kUInt16, first + byte(factor.position + 1) * 256));
  Expr whole = cast(kFloat32, number);
  if (!factor.multiplier) return whole;
  return whole * cast(kFloat32, cast(kInt8, factor.multiplier(byte, group)));
}

}  // namespace

const WeightFormat* find_weight_format(std::string_view name) {
  static const std::vector<WeightFormat> all = {
      plain("F32", kFloat32),
      plain("F16", kFloat16),
      plain("BF16", kBFloat16),
      small_block("Q4_0", 4, false),
      small_block("Q4_1", 4, true),
      small_block("Q5_0", 5, false),
      small_block("Q5_1", 5, true),
      q8_0(),
      q2_k(),
      q3_k(),
      k_quant("Q4_K", 4),
      k_quant("Q5_K", 5),
      q6_k(),
      with_iq4_levels(small_block("IQ4_NL", 4, false)),
      iq4_xs(),
      mxfp4(),
  };
  const auto found = std::ranges::find(all, name, &WeightFormat::name);
  return found == all.end() ? nullptr : &*found;
}

Buffer dequantize_blocks(GraphBuilder& graph, const Buffer& bytes, const WeightFormat& format,
                         const Exprs& shape, DType type) {
  require_shape(graph, bytes, {product(shape) / format.block * format.block_bytes}, "the input");
  const Buffer levels =
      graph.literal(kFloat32, {std::ssize(format.table)},
                    map(format.table, [&](int entry) { return Expr(entry - format.zero); }));
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr start = flatten_index(at, shape) / format.block * format.block_bytes;
    const BlockBytes byte = [&](const Expr& position) {
      return cast(kInt32, bytes[{start + position}]);
    };
    const Expr index = at.back() % format.block;
    const Expr code = format.code(byte, index);
    const Expr group = index / format.group;
    Expr weight =
        read_factor(format.scale, byte, group) *
        (format.table.empty() ? cast(kFloat32, code - format.zero) : levels[{cast(kIndex, code)}]);
    if (const auto& offset = format.offset) {
      weight = make_op(offset->is_negated ? Op::Sub : Op::Add,
                       {weight, read_factor(*offset, byte, group)});
    }
    return cast(type, weight);
  });
}

}  // namespace tw

// Small codes packed into words. A group of codes is one number in their radix, and the bits of the
// groups follow each other, lowest first.

#include <bit>

#include "import/onnx/operator.h"

namespace tw::onnx {
namespace {

Expr shifted(Op op, const Expr& bits, const Expr& count) {
  return make_op(op, {cast(kUInt64, bits), cast(kUInt64, count)});
}

class Format {
 public:
  Format(NodeView& node, DType word) : word_bits(word.bits) {
    if (word != kUInt8 && word != kUInt32)
      fail("words must be uint8 or uint32, not {}", word.name());
    if (node.has("bits") == (node.has("radix") || node.has("group_size")))
      fail("either 'bits', or 'radix' and 'group_size', must be given");
    radix = node.has("bits") ? int64_t{1} << std::clamp<int64_t>(node.integer("bits"), 0, 9)
                             : node.integer("radix");
    group = node.has("bits") ? 1 : node.integer("group_size");
    if (radix < 2 || radix > 256 || group < 1) fail("a code must have from 2 to 256 values");
    Exprs powers;
    int64_t limit = 1;
    for (; std::ssize(powers) < group; limit *= radix) {
      if (limit > INT64_MAX / radix) fail("a group of {} codes does not fit in 63 bits", group);
      powers.emplace_back(limit);
    }
    group_bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)));
    place_values = node.graph.literal(kUInt64, {group}, powers);
  }

  Expr words_for(const Expr& codes) const {
    return ceil_div(ceil_div(codes, group) * group_bits, word_bits);
  }

  int64_t word_bits;
  int64_t radix;
  int64_t group;
  int64_t group_bits;
  Buffer place_values;
};

/// Cuts a stream of fields of `from` bits along `axis` into `count` fields of `to` bits. Those may
/// have stray bits above their own.
Buffer recut(GraphBuilder& graph, const Buffer& x, size_t axis, int64_t from, int64_t to,
             const Expr& count) {
  return graph.reduce(
      with_items(x->shape, {axis}, {count}), Reducer::Or, {ceil_div(to, from) + 1},
      [&](const Exprs& at, const Exprs& step) {
        const Expr field = at[axis] * to / from + step[0];
        const Expr offset = field * from - at[axis] * to;
        const Expr bits = select(lt(field, x->shape[axis]), x[with_items(at, {axis}, {field})], 0);
        return shifted(Op::ShiftLeft, shifted(Op::ShiftRight, bits, maximum(-offset, 0)),
                       maximum(offset, 0));
      });
}

Outputs pack(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  if (x->type != kUInt8) fail("the codes must be uint8, not {}", x->type.name());
  const DType word = node.has("output_type") ? element_type(node.integer("output_type")) : kUInt8;
  const Format format(node, word);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Expr& count = x->shape[axis];
  const Buffer groups =
      graph.reduce(with_items(x->shape, {axis}, {ceil_div(count, format.group)}), Reducer::Sum,
                   {format.group}, [&](const Exprs& at, const Exprs& digit) {
                     const Expr index = at[axis] * format.group + digit[0];
                     const Expr code = cast(kUInt64, x[with_items(at, {axis}, {index})]);
                     return select(lt(index, count), code * format.place_values[digit], 0);
                   });
  const Buffer words =
      recut(graph, groups, axis, format.group_bits, format.word_bits, format.words_for(count));
  return graph.compute(words->shape, [&](const Exprs& at) { return cast(word, words[at]); });
}

Outputs unpack(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Format format(node, x->type);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Expr count = whole_size(graph, node.scalar(1));
  graph.require(eq(x->shape[axis], format.words_for(count)), "{} codes take {} words, not {}",
                {count, format.words_for(count), x->shape[axis]});
  const Buffer groups =
      recut(graph, x, axis, format.word_bits, format.group_bits, ceil_div(count, format.group));
  const Expr mask = make_const(Scalar{kUInt64, (uint64_t{1} << format.group_bits) - 1});
  return graph.compute(with_items(x->shape, {axis}, {count}), [&](const Exprs& at) {
    const Expr number = groups[with_items(at, {axis}, {at[axis] / format.group})] & mask;
    return cast(kUInt8, number / format.place_values[{at[axis] % format.group}] % format.radix);
  });
}

/// Reads the fields of one block of a GGUF format, to decode its element `index`.
struct PackedBlock {
  Expr byte(const Expr& offset) const { return cast(kInt32, bytes[{start + offset}]); }
  Expr field(const Expr& offset, const Expr& first_bit, int bits) const {
    return make_op(Op::ShiftRight, {byte(offset), cast(kInt32, first_bit)}) & ((1 << bits) - 1);
  }
  Expr half(int offset) const {
    return cast(kFloat32,
                reinterpret(kFloat16, cast(kUInt16, byte(offset) + byte(offset + 1) * 256)));
  }
  /// Of 32 codes in 16 bytes, the first half lie in the low bits.
  Expr nibble(int offset) const { return field(index % 16 + offset, index / 16 * 4, 4); }
  /// The same, after four bytes of fifth bits.
  Expr five_bits(int offset) const {
    return nibble(offset + 4) + field(index / 8 + offset, index % 8, 1) * 16;
  }

  Buffer bytes;
  Expr start;
  Expr index;
  /// The values of the codes, in a format that lists them.
  Buffer levels;
};

struct BlockFormat {
  int64_t elements;
  int64_t bytes;
  Expr (*decode)(const PackedBlock&);
  Exprs levels = {};
};

Expr real(const Expr& code) { return cast(kFloat32, code); }

const std::map<std::string, BlockFormat>& block_formats() {
  using B = const PackedBlock&;
  static const std::map<std::string, BlockFormat> formats = {
      {"gguf:q4_0", {32, 18, [](B b) { return b.half(0) * real(b.nibble(2) - 8); }}},
      {"gguf:q4_1", {32, 20, [](B b) { return b.half(0) * real(b.nibble(4)) + b.half(2); }}},
      {"gguf:q5_0", {32, 22, [](B b) { return b.half(0) * real(b.five_bits(2) - 16); }}},
      {"gguf:q5_1", {32, 24, [](B b) { return b.half(0) * real(b.five_bits(4)) + b.half(2); }}},
      {"gguf:q8_0",
       {32, 34, [](B b) { return b.half(0) * real(cast(kInt8, b.byte(b.index + 2))); }}},
      {"gguf:q2_k",
       {256, 84,
        [](B b) {
          const Expr code =
              b.field(b.index / 128 * 32 + b.index % 32 + 16, b.index / 32 % 4 * 2, 2);
          return b.half(80) * real(b.field(b.index / 16, 0, 4)) * real(code) -
                 b.half(82) * real(b.field(b.index / 16, 4, 4));
        }}},
      {"gguf:iq4_nl",
       {32,
        18,
        [](B b) { return b.half(0) * b.levels[{cast(kIndex, b.nibble(2))}]; },
        {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}}},
      {"gguf:mxfp4",
       {32,
        17,
        [](B b) {
          const Expr exponent = cast(kInt64, b.byte(0)) + (1023 - 128);
          const Expr scale = reinterpret(kFloat64, make_adapted(Op::ShiftLeft, {exponent, 52}));
          return real(scale) * b.levels[{cast(kIndex, b.nibble(1))}];
        },
        {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}}},
  };
  return formats;
}

Outputs dequantize_blocks(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  if (x->type != kUInt8) fail("the blocks must be uint8, not {}", x->type.name());
  const std::string name = node.text("format");
  if (!block_formats().contains(name)) {
    fail("the format '{}' is not among those supported: {}", name,
         join(map(block_formats(), [](const auto& entry) { return entry.first; })));
  }
  const BlockFormat& format = block_formats().at(name);
  const Dims dims = node.integers("shape");
  if (dims.empty() || dims.back() % format.elements != 0)
    fail("the last extent of the shape must be a multiple of {}", format.elements);
  const Exprs shape = graph.checked_shape({dims.begin(), dims.end()});
  require_shape(graph, x, {product(shape) / format.elements * format.bytes}, "the input");
  const Buffer levels = graph.literal(kFloat32, {std::ssize(format.levels)}, format.levels);
  const DType type = element_type(node.integer("output_dtype", 1));
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr start = flatten_index(at, shape) / format.elements * format.bytes;
    return cast(type, format.decode({x, start, at.back() % format.elements, levels}));
  });
}

}  // namespace

OperatorTable packing_operators() {
  return {{"DequantizePacked", dequantize_blocks}, {"Pack", pack}, {"Unpack", unpack}};
}

}  // namespace tw::onnx

#include "ops/quantized/packed_matrix.h"

#include <bit>

#include "ir/bytes.h"

namespace tw {
namespace {

constexpr int kEachByte = 0x01010101;

/// A quantised row is a run of units, so that a product reads one stream of memory. A unit is a
/// block, or as many as fill a word with their scales. It starts with the numbers of each factor,
/// then has their multipliers, and then its bundles.
///
/// A bundle is the codes of a group, or of two if one's would not fill whole words. Its first words
/// have their low 8, 4 or 2 bits, and a last one collects any that are left. For Q3_K:
///
///   word 0: two bits of each code of group 0    word 1: of group 1    word 2: the third bit of all
struct Unit {
  explicit Unit(const WeightFormat& format)
      : number_bytes(format.scale.is_exponent ? 1 : 2),
        blocks(format.block == format.group ? kWordBytes / number_bytes : 1),
        groups(blocks * format.block / format.group),
        low_bits(static_cast<int>(std::bit_floor(static_cast<unsigned>(format.bits)))),
        bundle_groups(format.group * format.bits % 32 == 0 ? 1 : 2),
        bundle_words(bundle_groups * format.group * format.bits / 32),
        factors{&format.scale} {
    if (format.offset) factors.push_back(&*format.offset);
    header_words =
        ceil_div(multipliers_at(format.scale.multiplier ? factors.size() : 0), kWordBytes);
  }

  // In bytes.
  int64_t numbers_at(size_t factor) const {
    return number_bytes * blocks * static_cast<int64_t>(factor);
  }
  int64_t multipliers_at(size_t factor) const {
    return numbers_at(factors.size()) + groups * static_cast<int64_t>(factor);
  }

  int64_t number_bytes;
  int64_t blocks;
  int64_t groups;
  int low_bits;
  int64_t bundle_groups;
  int64_t bundle_words;
  std::vector<const WeightFormat::Factor*> factors;
  int64_t header_words = 0;
};

Exprs pack_bundle(const WeightFormat& format, const std::function<Expr(int64_t)>& code) {
  const Unit unit(format);
  const int64_t layers = 8 / unit.low_bits;
  const int high_bits = format.bits - unit.low_bits;
  Exprs packed(static_cast<size_t>(unit.bundle_words), make_const(kInt32, 0));
  const auto put = [](Expr& word, const Expr& bits, int64_t place) {
    word = word | shifted(Op::ShiftLeft, bits, place);
  };
  for (int64_t i = 0; i < unit.bundle_groups * format.group; ++i) {
    const int64_t word = i / format.group * format.words() + i % format.words();
    const int64_t place = i % format.group / format.words() * 8;
    put(packed[static_cast<size_t>(word / layers)], code(i) & ((1 << unit.low_bits) - 1),
        place + word % layers * unit.low_bits);
    if (high_bits > 0)
      put(packed.back(), shifted(Op::ShiftRight, code(i), unit.low_bits), place + word * high_bits);
  }
  return packed;
}

/// 2 to the power of a byte less 128. The two least are subnormal.
Expr from_exponent(const Expr& byte) {
  return reinterpret(kFloat32, select(lt(byte, 2), (byte + 1) * (1 << 21), (byte - 1) * (1 << 23)));
}

/// The mask changes nothing, but shows the code generator how small the results are.
Expr look_up(const Expr& codes, const std::vector<int>& table) {
  Exprs args = {codes};
  for (size_t first = 0; first < table.size(); first += kWordBytes) {
    int64_t word = 0;
    for (size_t i = 0; i < kWordBytes; ++i) word |= int64_t{table[first + i]} << (8 * i);
    args.push_back(make_const(kInt32, word));
  }
  const auto mask = std::bit_ceil(static_cast<unsigned>(std::ranges::max(table)) + 1) - 1;
  return make_op(Op::LookUpBytes, args) & static_cast<int>(mask * kEachByte);
}

}  // namespace

PackedMatrix::PackedMatrix(GraphBuilder& graph, const WeightFormat& format,
                           const std::vector<Buffer>& sources)
    : format_(&format) {
  const int64_t blocks = sources[0]->shape[1].as_int().value();
  depth_ = blocks * format.block;
  for (const Buffer& source : sources)
    starts_.push_back(rows() + round_up(source->shape[0].as_int().value(), kPanel));
  const Unit unit(format);
  const int64_t steps = format.is_quantized() ? ceil_div(blocks, unit.blocks) : depth_;
  const int64_t words = unit.header_words + unit.groups / unit.bundle_groups * unit.bundle_words;
  values_ = format.is_quantized() ? graph.declare(kInt32, {rows() / kPanel, steps, words, kPanel})
                                  : graph.declare(format.stored, {rows() / kPanel, steps, kPanel});

  Procedure code;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Buffer& source = sources[i];
    const auto pack_panel = [&](const Var& panel) {
      code.for_each({steps, kPanel}, [&](const Exprs& at) {
        const Expr own_row = panel * kPanel + at[1];
        const Expr from = minimum(own_row, source->shape[0] - 1);
        const auto block = [&](const Expr& index) -> WeightFormat::BlockBytes {
          return [&, own = minimum(at[0] * unit.blocks + index, blocks - 1)](const Expr& position) {
            return cast(kInt32, source[{from, own, position}]);
          };
        };
        if (format.is_quantized()) {
          pack_unit(code, block, own_row + start(i), at[0]);
        } else {
          code.set(in_panel(values_, own_row + start(i), {at[0]}), source[{from, at[0]}]);
        }
      });
    };
    code.repeat((start(i + 1) - start(i)) / kPanel, pack_panel, LoopKind::Parallel);
  }
  graph.kernel(std::move(code).finish());
}

void PackedMatrix::pack_unit(Procedure& code,
                             const std::function<WeightFormat::BlockBytes(const Expr&)>& block,
                             const Expr& row, const Expr& unit) const {
  const WeightFormat& format = *format_;
  const Unit layout(format);
  Exprs header;
  for (const WeightFormat::Factor* factor : layout.factors) {
    for (int64_t i = 0; i < layout.number_bytes * layout.blocks; ++i)
      header.push_back(block(i / layout.number_bytes)(factor->position + i % layout.number_bytes));
  }
  for (const WeightFormat::Factor* factor : layout.factors) {
    for (int64_t i = 0; factor->multiplier && i < layout.groups; ++i)
      header.push_back(factor->multiplier(block(0), i) * (factor->is_negated ? -1 : 1) & 255);
  }
  for (size_t first = 0; first < header.size(); first += kWordBytes) {
    Expr word = make_const(kInt32, 0);
    for (size_t i = first; i < std::min(first + kWordBytes, header.size()); ++i)
      word = word | shifted(Op::ShiftLeft, header[i], 8 * (i - first));
    code.set(in_panel(values_, row, {unit, first / kWordBytes}), word);
  }
  code.repeat(layout.groups / layout.bundle_groups, [&](const Var& bundle) {
    const int64_t size = layout.bundle_groups * format.group;
    const int64_t per_block = format.block / size;
    const auto code_at = [&](int64_t i) {
      return format.code(block(bundle / per_block), bundle % per_block * size + i);
    };
    int64_t index = layout.header_words;
    for (const Expr& word : pack_bundle(format, code_at))
      code.set(in_panel(values_, row, {unit, bundle * layout.bundle_words + index++}), word);
  });
}

Expr PackedMatrix::word(const Expr& row, const Expr& group, const Expr& index) const {
  const WeightFormat& format = *format_;
  const Unit unit(format);
  const Expr first =
      group % unit.groups / unit.bundle_groups * unit.bundle_words + unit.header_words;
  const auto stored = [&](const Expr& at) {
    return in_panel(values_, row, {group / unit.groups, first + at});
  };
  if (format.bits == 8) return stored(index);
  const auto bits_of = [](const Expr& word, const Expr& layer, int width) {
    return shifted(Op::ShiftRight, word, layer * width) & ((1 << width) - 1) * kEachByte;
  };
  const Expr own = group % unit.bundle_groups * format.words() + index;
  const int64_t layers = 8 / unit.low_bits;
  Expr codes = bits_of(stored(own / layers), own % layers, unit.low_bits);
  if (const int extra = format.bits - unit.low_bits; extra > 0)
    codes = codes | shifted(Op::ShiftLeft, bits_of(stored(unit.bundle_words - 1), own, extra),
                            unit.low_bits);
  return format.table.empty() ? codes : look_up(codes, format.table);
}

Expr PackedMatrix::factor(size_t which, const Expr& row, const Expr& group) const {
  const Unit unit(*format_);
  const auto word_at = [&](const Expr& position) {
    return in_panel(values_, row, {group / unit.groups, position / kWordBytes});
  };
  const auto field = [&](DType type, const Expr& position) {
    return cast(type, shifted(Op::ShiftRight, word_at(position), position % kWordBytes * 8));
  };
  const Expr own_group = group % unit.groups;
  const Expr block = own_group / (unit.groups / unit.blocks);
  const Expr position = unit.numbers_at(which) + unit.number_bytes * block;
  Expr whole = unit.factors[which]->is_exponent
                   ? from_exponent(field(kInt32, position) & 255)
                   : cast(kFloat32, reinterpret(kFloat16, field(kUInt16, position)));
  if (!unit.factors[which]->multiplier) return whole;
  const Expr place = unit.multipliers_at(which) + own_group;
  const Expr on_top = shifted(Op::ShiftLeft, word_at(place), 24 - place % kWordBytes * 8);
  return whole * cast(kFloat32, shifted(Op::ShiftRight, on_top, 24));
}

WordMatrix PackedMatrix::words() const {
  return {rows(),
          depth_,
          format_->group,
          format_->zero,
          std::bind_front(&PackedMatrix::word, this),
          std::bind_front(&PackedMatrix::factor, this, 0),
          format_->offset ? std::bind_front(&PackedMatrix::factor, this, 1) : WordMatrix::Factor()};
}

Expr PackedMatrix::element(const Expr& row, const Expr& column) const {
  const WeightFormat& format = *format_;
  if (!format.is_quantized()) return cast(kFloat32, in_panel(values_, row, {column}));
  const Expr group = column / format.group;
  const Expr code = unsigned_byte(word(row, group, column % format.words()),
                                  column % format.group / format.words());
  const Expr scaled = factor(0, row, group) * cast(kFloat32, code - format.zero);
  return format.offset ? scaled + factor(1, row, group) : scaled;
}

}  // namespace tw

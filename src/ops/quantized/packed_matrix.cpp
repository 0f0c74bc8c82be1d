#include "ops/quantized/packed_matrix.h"

#include "ir/bytes.h"

namespace tw {
namespace {

constexpr int kEachByte = 0x01010101;

/// A quantised row is a run of units, so that a product reads one stream of memory. A unit is a
/// block, or two if one's scale would not fill a word. It starts with the float16s of each factor,
/// then has their multipliers, and then the words of its groups.
struct Unit {
  explicit Unit(const WeightFormat& format)
      : blocks(format.block == format.group ? 2 : 1),
        groups(blocks * format.block / format.group),
        group_words(format.group * format.bits / 32),
        factors{&format.scale} {
    if (format.offset) factors.push_back(&*format.offset);
    header_words =
        ceil_div(multipliers_at(format.scale.multiplier ? factors.size() : 0), kWordBytes);
  }

  // In bytes.
  int64_t halves_at(size_t factor) const { return 2 * blocks * static_cast<int64_t>(factor); }
  int64_t multipliers_at(size_t factor) const {
    return halves_at(factors.size()) + groups * static_cast<int64_t>(factor);
  }

  int64_t blocks;
  int64_t groups;
  int64_t group_words;
  std::vector<const WeightFormat::Factor*> factors;
  int64_t header_words = 0;
};

/// Whole bytes stay as they are. Otherwise two words share their four low bits in one, and a last
/// word collects the high bits of all.
Exprs pack_group(const WeightFormat& format, const std::function<Expr(int64_t)>& code) {
  Exprs packed(static_cast<size_t>(Unit(format).group_words), make_const(kInt32, 0));
  const auto put = [](Expr& word, const Expr& bits, int64_t place) {
    word = word | shifted(Op::ShiftLeft, bits, place);
  };
  for (int64_t i = 0; i < format.group; ++i) {
    const int64_t word = i % format.words();
    const int64_t place = i / format.words() * 8;
    if (format.bits == 8) {
      put(packed[static_cast<size_t>(word)], code(i), place);
      continue;
    }
    put(packed[static_cast<size_t>(word / 2)], code(i) & 15, place + word % 2 * 4);
    if (format.bits > 4)
      put(packed.back(), shifted(Op::ShiftRight, code(i), 4), place + word * (format.bits - 4));
  }
  return packed;
}

Expr look_up(const Expr& codes, const std::vector<int>& table) {
  Exprs args = {codes};
  for (size_t first = 0; first < table.size(); first += kWordBytes) {
    int64_t word = 0;
    for (size_t i = 0; i < kWordBytes; ++i) word |= int64_t{table[first + i]} << (8 * i);
    args.push_back(make_const(kInt32, word));
  }
  return make_op(Op::LookUpBytes, args);
}

}  // namespace

bool PackedMatrix::can_hold(const WeightFormat& format) {
  return !format.is_quantized() || (format.bits >= 4 && !format.scale.is_exponent);
}

PackedMatrix::PackedMatrix(GraphBuilder& graph, const WeightFormat& format,
                           const std::vector<Buffer>& sources)
    : format_(&format) {
  const int64_t blocks = sources[0]->shape[1].as_int().value();
  depth_ = blocks * format.block;
  for (const Buffer& source : sources)
    starts_.push_back(rows() + round_up(source->shape[0].as_int().value(), kPanel));
  const Unit unit(format);
  const int64_t steps = format.is_quantized() ? ceil_div(blocks, unit.blocks) : depth_;
  const int64_t words = unit.header_words + unit.groups * unit.group_words;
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
    for (int64_t i = 0; i < 2 * layout.blocks; ++i)
      header.push_back(block(i / 2)(factor->position + i % 2));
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
  code.repeat(layout.groups, [&](const Var& group) {
    const int64_t per_block = format.block / format.group;
    const auto code_at = [&](int64_t i) {
      return format.code(block(group / per_block), group % per_block * format.group + i);
    };
    int64_t index = layout.header_words;
    for (const Expr& word : pack_group(format, code_at))
      code.set(in_panel(values_, row, {unit, group * layout.group_words + index++}), word);
  });
}

Expr PackedMatrix::word(const Expr& row, const Expr& group, const Expr& index) const {
  const WeightFormat& format = *format_;
  const Unit unit(format);
  const Expr first = group % unit.groups * unit.group_words + unit.header_words;
  const auto stored = [&](const Expr& at) {
    return in_panel(values_, row, {group / unit.groups, first + at});
  };
  if (format.bits == 8) return stored(index);
  Expr codes = shifted(Op::ShiftRight, stored(index / 2), index % 2 * 4) & 15 * kEachByte;
  if (const int extra = format.bits - 4; extra > 0) {
    const Expr high = shifted(Op::ShiftRight, stored(format.words() / 2), index * extra);
    codes = codes | shifted(Op::ShiftLeft, high & ((1 << extra) - 1) * kEachByte, 4);
  }
  return format.table.empty() ? codes : look_up(codes, format.table);
}

Expr PackedMatrix::factor(size_t which, const Expr& row, const Expr& group) const {
  const Unit unit(*format_);
  const auto field = [&](DType type, const Expr& position) {
    const Expr word = in_panel(values_, row, {group / unit.groups, position / kWordBytes});
    return cast(type, shifted(Op::ShiftRight, word, position % kWordBytes * 8));
  };
  const Expr own_group = group % unit.groups;
  const Expr block = own_group / (unit.groups / unit.blocks);
  Expr whole =
      cast(kFloat32, reinterpret(kFloat16, field(kUInt16, unit.halves_at(which) + 2 * block)));
  if (!unit.factors[which]->multiplier) return whole;
  return whole * cast(kFloat32, field(kInt8, unit.multipliers_at(which) + own_group));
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

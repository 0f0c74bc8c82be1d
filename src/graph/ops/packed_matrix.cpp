#include "graph/ops/packed_matrix.h"

#include "ir/bytes.h"

namespace tw {
namespace {

constexpr int kEachByte = 0x01010101;

Expr shifted(Op direction, const Expr& word, const Expr& places) {
  return make_op(direction, {word, cast(kInt32, places)});
}

/// `buffer` has the shape (panels, ..., kPanel).
Expr in_panel(const Buffer& buffer, const Expr& row, const Exprs& indices) {
  return buffer[concat(concat({row / kPanel}, indices), {row % kPanel})];
}

/// Whole bytes stay as they are. Otherwise two words share their four low bits in one, and a last
/// word collects the high bits of all.
Exprs pack_group(const WeightFormat& format, const std::function<Expr(int64_t)>& code) {
  Exprs packed(static_cast<size_t>(format.group * format.bits / 32), make_const(kInt32, 0));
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

Expr widen(const Expr& stored) {
  if (stored.type() != kUInt16) return cast(kFloat32, stored);
  return reinterpret(kFloat32, shifted(Op::ShiftLeft, cast(kInt32, stored), 16));
}

PackedMatrix::PackedMatrix(GraphBuilder& graph, const WeightFormat& format,
                           const std::vector<Buffer>& sources)
    : format_(&format) {
  const int64_t blocks = sources[0]->shape[1].as_int().value();
  depth_ = blocks * format.block;
  for (const Buffer& source : sources)
    starts_.push_back(rows() + round_up(source->shape[0].as_int().value(), kPanel));
  const auto declare = [&](DType type, const Exprs& shape) {
    return graph.declare(type, concat(concat({rows() / kPanel}, shape), {kPanel}));
  };
  const int64_t groups = depth_ / format.group;
  const auto declare_factor = [&](const WeightFormat::Factor& parts) {
    return Factor{declare(kFloat16, {blocks}),
                  parts.multiplier ? declare(kInt8, {groups}) : Buffer()};
  };
  values_ = format.is_quantized() ? declare(kInt32, {groups, format.group * format.bits / 32})
                                  : declare(format.stored, {depth_});
  if (format.is_quantized()) scale_ = declare_factor(format.scale);
  if (format.offset) offset_ = declare_factor(*format.offset);

  Procedure code;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Buffer& source = sources[i];
    const auto pack_panel = [&](const Var& panel) {
      code.for_each({blocks, kPanel}, [&](const Exprs& at) {
        const Expr own_row = panel * kPanel + at[1];
        const Expr from = minimum(own_row, source->shape[0] - 1);
        const auto byte = [&](const Expr& position) {
          return cast(kInt32, source[{from, at[0], position}]);
        };
        if (format.is_quantized()) {
          pack_block(code, byte, own_row + start(i), at[0]);
        } else {
          code.set(in_panel(values_, own_row + start(i), {at[0]}), source[{from, at[0]}]);
        }
      });
    };
    code.repeat((start(i + 1) - start(i)) / kPanel, pack_panel, LoopKind::Parallel);
  }
  graph.kernel(std::move(code).finish());
}

void PackedMatrix::pack_block(Procedure& code, const WeightFormat::Bytes& byte, const Expr& row,
                              const Expr& block) const {
  const WeightFormat& format = *format_;
  std::vector factors = {std::pair(&format.scale, &scale_)};
  if (format.offset) factors.emplace_back(&*format.offset, &offset_);
  for (const auto& [from, to] : factors) {
    const Expr bits = byte(from->position) | shifted(Op::ShiftLeft, byte(from->position + 1), 8);
    code.set(in_panel(to->halves, row, {block}), reinterpret(kFloat16, cast(kUInt16, bits)));
  }
  const int64_t groups = format.block / format.group;
  code.repeat(groups, [&](const Var& own_group) {
    const Expr group = block * groups + own_group;
    int64_t index = 0;
    for (const Expr& word : pack_group(
             format, [&](int64_t i) { return format.code(byte, own_group * format.group + i); }))
      code.set(in_panel(values_, row, {group, index++}), word);
    for (const auto& [from, to] : factors) {
      if (!from->multiplier) continue;
      code.set(in_panel(to->multipliers, row, {group}),
               cast(kInt8, from->multiplier(byte, own_group)));
    }
  });
}

Expr PackedMatrix::word(const Expr& row, const Expr& group, const Expr& index) const {
  const WeightFormat& format = *format_;
  const auto stored = [&](const Expr& at) { return in_panel(values_, row, {group, at}); };
  if (format.bits == 8) return stored(index);
  Expr codes = shifted(Op::ShiftRight, stored(index / 2), index % 2 * 4) & 15 * kEachByte;
  if (const int extra = format.bits - 4; extra > 0) {
    const Expr high = shifted(Op::ShiftRight, stored(format.words() / 2), index * extra);
    codes = codes | shifted(Op::ShiftLeft, high & ((1 << extra) - 1) * kEachByte, 4);
  }
  return format.table.empty() ? codes : look_up(codes, format.table);
}

Expr PackedMatrix::factor(const Factor& parts, const Expr& row, const Expr& group) const {
  const Expr block = group / (format_->block / format_->group);
  Expr whole = cast(kFloat32, in_panel(parts.halves, row, {block}));
  if (!parts.multipliers) return whole;
  return whole * cast(kFloat32, in_panel(parts.multipliers, row, {group}));
}

Expr PackedMatrix::element(const Expr& row, const Expr& column) const {
  const WeightFormat& format = *format_;
  if (!format.is_quantized()) return widen(in_panel(values_, row, {column}));
  const Expr group = column / format.group;
  const Expr code = unsigned_byte(word(row, group, column % format.words()),
                                  column % format.group / format.words());
  const Expr scaled = scale(row, group) * cast(kFloat32, code - format.zero);
  return format.offset ? scaled + offset(row, group) : scaled;
}

}  // namespace tw

#include "ops/quantized/blocked_matrix.h"

#include "ir/bytes.h"
#include "ops/movement.h"
#include "ops/quantized/projection.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// A block is its scale, its offset if it has one, and then its codes. Several words of narrow
/// codes share one, so that a shift and a mask take each apart.
class BlockedMatrix {
 public:
  BlockedMatrix(GraphBuilder& graph, const Quantized& source, int bits)
      : source_(source),
        bits_(bits),
        rows_(source.codes->shape[0].as_int().value()),
        depth_(source.codes->shape[1].as_int().value()),
        group_(std::min(source.by.block, kRun)),
        groups_(source.by.block / group_),
        header_(source.by.zero ? 2 : 1),
        values_(graph.declare(
            kInt32, {ceil_div(rows_, kPanel), ceil_div(round_up(depth_, kRun), source.by.block),
                     header_ + groups_ * stored_words(), kPanel})) {
    Procedure code;
    const auto pack_panel = [&](const Var& panel) {
      code.for_each({values_->shape[1], kPanel},
                    [&](const Exprs& at) { pack_block(code, panel * kPanel + at[1], at[0]); });
    };
    code.repeat(values_->shape[0], pack_panel, LoopKind::Parallel);
    graph.kernel(std::move(code).finish());
  }

  WordMatrix words() const {
    return {
        round_up(rows_, kPanel),
        round_up(depth_, kRun),
        group_,
        source_.by.zero ? 0 : 1 << (bits_ - 1),
        std::bind_front(&BlockedMatrix::word, this),
        std::bind_front(&BlockedMatrix::factor, this, 0),
        source_.by.zero ? std::bind_front(&BlockedMatrix::factor, this, 1) : WordMatrix::Factor()};
  }

 private:
  int64_t sharing() const { return 8 / bits_; }
  int64_t stored_words() const { return group_ / kWordBytes / sharing(); }

  /// What lies past the last row or column repeats it. It meets inputs of zero, or is cut off.
  void pack_block(Procedure& code, const Expr& row, const Expr& block) const {
    const Quantization& by = source_.by;
    const Exprs own = {minimum(row, rows_ - 1), minimum(block, by.scale->shape[1] - 1)};
    const Expr scale = cast(kFloat32, by.scale[own]);
    code.set(in_panel(values_, row, {block, 0}), reinterpret(kInt32, scale));
    if (by.zero)
      code.set(in_panel(values_, row, {block, 1}),
               reinterpret(kInt32, -scale * cast(kFloat32, by.zero[own])));
    code.for_each({groups_, stored_words()}, [&](const Exprs& at) {
      Expr packed = make_const(kInt32, 0);
      for (int64_t part = 0; part < sharing(); ++part) {
        for (int64_t byte = 0; byte < kWordBytes; ++byte) {
          const Expr column = block * by.block + at[0] * group_ + byte * (group_ / kWordBytes) +
                              at[1] * sharing() + part;
          packed =
              packed | shifted(Op::ShiftLeft,
                               cast(kInt32, source_.codes[{own[0], minimum(column, depth_ - 1)}]),
                               8 * byte + bits_ * part);
        }
      }
      code.set(in_panel(values_, row, {block, header_ + at[0] * stored_words() + at[1]}), packed);
    });
  }

  Expr word(const Expr& row, const Expr& group, const Expr& index) const {
    const Expr place = header_ + group % groups_ * stored_words() + index / sharing();
    Expr stored = in_panel(values_, row, {group / groups_, place});
    if (sharing() == 1) return stored;
    return shifted(Op::ShiftRight, stored, index % sharing() * bits_) &
           ((1 << bits_) - 1) * 0x01010101;
  }

  Expr factor(int which, const Expr& row, const Expr& group) const {
    return reinterpret(kFloat32, in_panel(values_, row, {group / groups_, which}));
  }

  const Quantized& source_;
  int bits_;
  int64_t rows_;
  int64_t depth_;
  /// The codes in a group, and the groups in a block.
  int64_t group_;
  int64_t groups_;
  int64_t header_;
  Buffer values_;
};

}  // namespace

Buffer unpack_codes(GraphBuilder& graph, const Buffer& bytes, int bits, const Expr& count) {
  if (bytes->type != kUInt8) fail("packed codes must be uint8, not {}", bytes->type.name());
  require_rank(bytes, 1, SIZE_MAX, "packed codes");
  const size_t last = bytes.rank() - 1;
  const int sharing = 8 / bits;
  graph.require(le(count, bytes->shape[last] * sharing), "{} bytes cannot hold {} codes",
                {bytes->shape[last], count});
  return graph.compute(with_items(bytes->shape, {last}, {count}), [&](const Exprs& at) {
    Expr byte = bytes[with_items(at, {last}, {at[last] / sharing})];
    if (sharing == 1) return byte;
    return cast(kUInt4, shifted(Op::ShiftRight, cast(kInt32, byte), at[last] % sharing * bits) &
                            ((1 << bits) - 1));
  });
}

Buffer rounded_matmul(GraphBuilder& graph, const Buffer& x, const Quantized& weights, int bits,
                      const Buffer& bias) {
  const BlockedMatrix matrix(graph, weights, bits);
  const Expr& columns = weights.codes->shape[0];
  const Exprs batch = slice(x->shape, 0, x.rank() - 1);
  const RowRule input = rows_of([&](const Expr& row, const Expr& column) {
    return select(lt(column, x->shape.back()),
                  cast(kFloat32, x[concat(unflatten_index(row, batch), {column})]), 0.0);
  });
  const Buffer sums = project(graph, graph.simplify(product(batch)), input, matrix.words());
  return graph.compute(concat(batch, {columns}), [&](const Exprs& at) {
    const Expr sum = sums[{flatten_index(slice(at, 0, batch.size()), batch), at.back()}];
    return cast(x->type, bias ? sum + cast(kFloat32, bias[{at.back()}]) : sum);
  });
}

}  // namespace tw

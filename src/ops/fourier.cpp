// A transform is one kernel of element-wise stages. Rows are taken in blocks, and the row within
// the block is the last dimension of each stage: every butterfly then works on whole vectors, and
// a block goes through all stages while it is in the cache.

#include "ops/fourier.h"

#include <bit>

#include "ir/tables.h"
#include "ir/traverse.h"

namespace tw {
namespace {

constexpr int64_t kBlockRows = 16;
/// No tensor has more than 2 to this power of elements.
constexpr int kMaxLengthBits = 48;

/// The radices whose product is `length`, if it has no large prime factor.
std::optional<Dims> radices_of(int64_t length) {
  Dims radices;
  for (const int64_t radix : {8, 4, 2, 3, 5, 7}) {
    // 4 x 4 costs less than 8 x 2.
    for (; length % radix == 0 && (radix != 8 || length % 32 != 16); length /= radix)
      radices.push_back(radix);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

Expr part_of(const Complex& z, const Expr& part) { return select(eq(part, 0), z.re, z.im); }

/// A row: its block, and its place in the block.
struct FourierSlot {
  Expr block;
  Expr lane;
};
using Sequence = std::function<Complex(const FourierSlot& slot, const Expr& position)>;

Sequence swapped(const Sequence& x) {
  return [=](const FourierSlot& slot, const Expr& position) { return x(slot, position).swapped(); };
}

/// The result of a stage. Its shape is (block, position..., part, lane).
struct Stored {
  Buffer buffer;

  Expr load(const FourierSlot& slot, const Expr& position, const Expr& part) const {
    const Exprs middle = unflatten_index(position, slice(buffer->shape, 1, buffer.rank() - 2));
    return buffer[concat(concat({slot.block}, middle), {part, slot.lane})];
  }
  Complex operator()(const FourierSlot& slot, const Expr& position) const {
    return {load(slot, position, 0), load(slot, position, 1)};
  }
};

class FourierKernel {
 public:
  FourierKernel(GraphBuilder& graph, DType type, const Expr& rows)
      : graph_(graph),
        type_(type),
        rows_(graph.simplify(rows)),
        lanes_(rows_.as_int().value_or(kBlockRows) > 1 ? kBlockRows : 1),
        blocks_(graph.simplify(ceil_div(rows_, lanes_))) {}

  Complex zero() const { return {make_const(type_, 0), make_const(type_, 0)}; }

  /// Stores the rows of a block one after the other, since sources are contiguous along a row.
  /// The last row fills up the last block.
  Sequence read(const Expr& length, const Rows& x) {
    const Buffer rows = add(define("rows", {blocks_, lanes_, 2, length}, [&](const Exprs& at) {
      return graph_.fold(part_of(x(row_at(at), at[3]), at[2]));
    }));
    const Buffer columns = turned(rows);
    return [=](const FourierSlot& slot, const Expr& position) {
      return Complex{columns[{slot.block, 0, position, slot.lane}],
                     columns[{slot.block, 1, position, slot.lane}]};
    };
  }

  /// Takes even samples as real parts, and odd ones as imaginary parts.
  Sequence read_pairs(const Expr& length, const RealRows& x) {
    const Buffer rows = add(define("rows", {blocks_, lanes_, length}, [&](const Exprs& at) {
      return graph_.fold(x(row_at(at), at[2]));
    }));
    const Buffer columns = turned(rows);
    return [=](const FourierSlot& slot, const Expr& position) {
      return Complex{columns[{slot.block, position * 2, slot.lane}],
                     columns[{slot.block, position * 2 + 1, slot.lane}]};
    };
  }

  Stored store(const Expr& length, const Sequence& x) { return {add(definition(length, x))}; }

  /// A table of `count` numbers that is the same for all rows.
  Sequence table(const Expr& count, const std::function<Complex(const Expr&)>& entry) {
    const Buffer values =
        graph_.compute({2, count}, [&](const Exprs& at) { return part_of(entry(at[1]), at[0]); });
    return [=](const FourierSlot&, const Expr& position) {
      return Complex{values[{0, position}], values[{1, position}]};
    };
  }

  Sequence roots(const Expr& count, const Expr& steps) {
    return table(count, [&](const Expr& step) { return unit_root(type_, step, steps); });
  }

  Stored transform(const Expr& length, const Sequence& x) {
    const std::optional<Dims> radices =
        length.as_int() ? radices_of(*length.as_int()) : std::nullopt;
    return radices ? mixed_radix(*length.as_int(), *radices, x) : chirp(length, x);
  }

  /// Turns the result back into rows while it is in the cache, and adds the kernel to the graph.
  RowParts finish(const Stored& result) {
    const Expr length = product(slice(result.buffer->shape, 1, result.buffer.rank() - 2));
    const Definition rows = define("spectra", {blocks_, lanes_, length, 2}, [&](const Exprs& at) {
      return result.load({at[0], at[1]}, at[2], at[3]);
    });
    body_.stmts.push_back(rows.nest);
    graph_.kernel(make_stmt(body_));
    return
        [y = rows.buffer, lanes = lanes_](const Expr& row, const Expr& position, const Expr& part) {
          return y[{row / lanes, row % lanes, position, part}];
        };
  }

 private:
  Expr row_at(const Exprs& at) const { return minimum(at[0] * lanes_ + at[1], rows_ - 1); }

  Buffer add(const Definition& stage) {
    body_.stmts.push_back(stage.nest);
    return body_.buffers.emplace_back(stage.buffer);
  }

  /// Moves the lane last. A copy transposes in squares, where a butterfly would gather.
  Buffer turned(const Buffer& rows) {
    const Exprs shape = concat(concat({blocks_}, slice(rows->shape, 2)), {lanes_});
    return add(define("columns", shape, [&](const Exprs& at) {
      return rows[concat({at[0], at.back()}, slice(at, 1, at.size() - 1))];
    }));
  }

  Definition definition(const Expr& length, const Sequence& x) const {
    return define("sequence", {blocks_, length, 2, lanes_},
                  [&](const Exprs& at) { return part_of(x({at[0], at[3]}, at[1]), at[2]); });
  }

  /// Stockham's stages, which leave the bins in order. Each splits every one of `stride`
  /// interleaved sequences into `radix` shorter ones.
  Stored mixed_radix(int64_t length, const Dims& radices, Sequence x) {
    if (radices.empty()) return store(length, x);
    const Sequence twiddles = roots(length, length);
    Stored result;
    int64_t stride = 1;
    for (const int64_t radix : radices) {
      const int64_t rest = length / stride / radix;
      const auto element = [&](const Exprs& at) {
        const FourierSlot slot{at[0], at[5]};
        std::vector<Complex> inputs;
        for (int64_t r = 0; r < radix; ++r)
          inputs.push_back(x(slot, (at[1] + r * rest) * stride + at[3]));
        Exprs formulas;
        for (Complex y : butterfly(inputs)) {
          const int64_t turns = std::ssize(formulas) * stride;
          if (turns > 0 && rest > 1) y = y * twiddles(slot, at[1] * turns);
          formulas.push_back(part_of(y, at[4]));
        }
        return make_table(at[2], formulas);
      };
      result = {add(define("butterflies", {blocks_, rest, radix, stride, 2, lanes_}, element))};
      x = result;
      stride *= radix;
    }
    return result;
  }

  /// The same with radix 2 in a loop, for a `length` of 2 to the power of `bits` at run time.
  Stored power_of_two(const Expr& length, const Expr& bits, const Sequence& x) {
    const Expr half = length / 2;
    const Sequence twiddles = roots(half, length);
    const Stored state = store(length, x);
    const Var pass = make_index_var("pass");
    const Expr stride = make_op(Op::ShiftLeft, {1, pass});
    const Definition next = definition(length, [&](const FourierSlot& slot, const Expr& position) {
      const Expr first = position / stride / 2 * stride;
      const Complex a = state(slot, first + position % stride);
      const Complex b = state(slot, first + position % stride + half);
      return select(lt(position / stride % 2, 1), a + b, (a - b) * twiddles(slot, first));
    });
    const Definition copy = definition(length, Stored{next.buffer});
    const Seq body{{next.buffer}, {next.nest, redirect(copy.nest, copy.buffer, state.buffer)}};
    body_.stmts.push_back(make_stmt(For{.var = pass, .range = {0, bits}, .body = make_stmt(body)}));
    return state;
  }

  /// Bluestein's method: j k = (j^2 + k^2 - (k - j)^2) / 2 makes a transform of any length a
  /// convolution, which transforms of a power of two can do.
  Stored chirp(const Expr& length, const Sequence& x) {
    Expr bits = 1;
    for (int bit = 1; bit < kMaxLengthBits; ++bit)
      bits = bits + select(lt(int64_t{1} << bit, length * 2 - 1), 1, 0);
    if (!bits.as_int()) bits = graph_.read_size(bits);
    Expr padded = make_op(Op::ShiftLeft, {1, bits});
    if (!padded.as_int()) padded = graph_.read_size(padded);
    const auto run = [&](FourierKernel& kernel, const Sequence& input) {
      return padded.as_int() ? kernel.transform(padded, input)
                             : kernel.power_of_two(padded, bits, input);
    };
    const Sequence chirps = table(
        length, [&](const Expr& k) { return unit_root(type_, k * k % (length * 2), length * 2); });

    FourierKernel once(graph_, type_, 1);
    const Stored taps = once.store(padded, [&](const FourierSlot& slot, const Expr& k) {
      const Expr distance = minimum(k, padded - k);
      return select(lt(distance, length), chirps(slot, distance).conjugate(), zero());
    });
    const RowParts filter = once.finish(run(once, taps));

    const Stored spectrum = run(*this, store(padded, [&](const FourierSlot& slot, const Expr& k) {
      return select(lt(k, length), x(slot, k) * chirps(slot, k), zero());
    }));
    const Stored convolved = run(*this, store(padded, [&](const FourierSlot& slot, const Expr& k) {
      return (spectrum(slot, k) * Complex{filter(0, k, 0), filter(0, k, 1)}).swapped();
    }));
    return store(length, [&](const FourierSlot& slot, const Expr& k) {
      return convolved(slot, k).swapped() * chirps(slot, k) * (1.0 / cast(type_, padded));
    });
  }

  GraphBuilder& graph_;
  DType type_;
  Expr rows_;
  int64_t lanes_;
  Expr blocks_;
  Seq body_;
};

/// A real sequence of even length is transformed as a complex one of half the length.
std::optional<int64_t> half_length(const Transform& transform) {
  const int64_t length = transform.length.as_int().value_or(1);
  return length % 2 == 0 ? std::optional(length / 2) : std::nullopt;
}

}  // namespace

RowParts fourier(GraphBuilder& graph, const Transform& transform, const Rows& x, bool inverse) {
  FourierKernel kernel(graph, transform.type, transform.rows);
  const Sequence input = kernel.read(transform.length, x);
  const RowParts y =
      kernel.finish(kernel.transform(transform.length, inverse ? swapped(input) : input));
  return [=](const Expr& row, const Expr& position, const Expr& part) {
    return y(row, position, inverse ? 1 - part : part);
  };
}

RowParts real_fourier(GraphBuilder& graph, const Transform& transform, const RealRows& x) {
  const std::optional<int64_t> half = half_length(transform);
  if (!half) {
    const auto widened = [&](const Expr& row, const Expr& position) {
      return Complex{x(row, position), make_const(transform.type, 0)};
    };
    return fourier(graph, transform, widened, false);
  }
  FourierKernel kernel(graph, transform.type, transform.rows);
  const Stored z = kernel.transform(*half, kernel.read_pairs(transform.length, x));
  const Sequence roots = kernel.roots(*half + 1, transform.length);
  return kernel.finish(kernel.store(*half + 1, [&](const FourierSlot& slot, const Expr& k) {
    const Complex a = z(slot, k % *half);
    const Complex b = z(slot, (*half - k) % *half);
    const Complex even{a.re + b.re, a.im - b.im};
    const Complex odd{a.im + b.im, b.re - a.re};
    return (even + odd * roots(slot, k)) * 0.5;
  }));
}

RealRows inverse_real_fourier(GraphBuilder& graph, const Transform& transform, const Rows& bins) {
  const Expr& length = transform.length;
  FourierKernel kernel(graph, transform.type, transform.rows);
  const Sequence x = kernel.read(graph.simplify(length / 2 + 1), bins);
  const std::optional<int64_t> half = half_length(transform);
  if (!half) {
    const Stored whole = kernel.store(length, [&](const FourierSlot& slot, const Expr& k) {
      const Complex bin = x(slot, minimum(k, length - k));
      return select(le(k * 2, length), bin, bin.conjugate()).swapped();
    });
    const RowParts y = kernel.finish(kernel.transform(length, whole));
    return [=](const Expr& row, const Expr& position) { return y(row, position, 1); };
  }
  const Sequence roots = kernel.roots(*half, length);
  const Stored z = kernel.store(*half, [&](const FourierSlot& slot, const Expr& k) {
    // The first and the last bin are real, whatever they hold.
    const auto bin = [&](const Expr& position) {
      const Complex value = x(slot, position);
      return Complex{value.re, select(lt(0, k), value.im, kernel.zero().im)};
    };
    const Complex a = bin(k);
    const Complex b = bin(*half - k);
    const Complex even{a.re + b.re, a.im - b.im};
    const Complex odd{-(a.im + b.im), a.re - b.re};
    return even + odd * roots(slot, k).conjugate();
  });
  // Reading the bins backwards reverses the direction, and leaves the samples in their order.
  const Sequence reversed = [&](const FourierSlot& slot, const Expr& k) {
    return z(slot, (*half - k) % *half);
  };
  const RowParts y = kernel.finish(kernel.transform(*half, reversed));
  return [=](const Expr& row, const Expr& position) { return y(row, position / 2, position % 2); };
}

}  // namespace tw

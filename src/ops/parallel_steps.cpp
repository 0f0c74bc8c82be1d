#include "ops/parallel_steps.h"

#include "arith/estimate.h"

namespace tw {
namespace {

/// One thread takes this many terms of a scan.
constexpr int64_t kChunk = 32;
/// An open length is cut into chunks this many times. One thread scans what is left.
constexpr int kOpenLevels = 3;
/// A sort starts from runs of 16.
constexpr int64_t kFirstRunBits = 4;

Expr power_of_two(const Expr& exponent) { return make_op(Op::ShiftLeft, {Expr(1), exponent}); }

// Totals of chunks are scanned in the same way, and each chunk then starts from those before it:
//
//   terms 1 2 | 3 4 | 5 6,  totals 3 7 11,  scanned 3 10 21,  results 1 3 | 6 10 | 15 21
void scan_level(Procedure& code, const Sequences& all, const Monoid& monoid,
                const SequenceRule& term, const SequenceRule& place, int level) {
  const auto fold = [&](const Exprs& at, const Expr& start, const Expr& most, bool stores) {
    Expr total = code.variable(start);
    code.repeat(minimum(most, all.length - at[1] * kChunk), [&](const Var& step) {
      const Expr position = at[1] * kChunk + step;
      code.set(total, monoid.combine(total, code.variable(term(at[0], position))));
      if (stores) code.set(place(at[0], position), total);
    });
    return total;
  };
  if (all.length.as_int() ? all.length.as_int() <= kChunk : level == kOpenLevels) {
    code.in_parallel({all.count},
                     [&](const Exprs& at) { fold({at[0], 0}, monoid.identity, all.length, true); });
    return;
  }
  const Exprs chunks = {all.count, ceil_div(all.length, kChunk)};
  const Buffer totals = code.array(monoid.identity.type(), chunks);
  const auto total = [&](const Expr& sequence, const Expr& chunk) {
    return totals[{sequence, chunk}];
  };
  code.in_parallel(chunks, [&](const Exprs& at) {
    code.set(totals[at], fold(at, monoid.identity, kChunk, false));
  });
  scan_level(code, {all.count, chunks[1]}, monoid, total, total, level + 1);
  code.in_parallel(chunks, [&](const Exprs& at) {
    fold(at, select(lt(0, at[1]), total(at[0], at[1] - 1), monoid.identity), kChunk, true);
  });
}

}  // namespace

bool Sequences::are_few_and_long() const {
  return generous_estimate(length) >= 256 && estimate(count) < 8192;
}

void scan_in_parallel(Procedure& code, const Sequences& all, const Monoid& monoid,
                      const SequenceRule& term, const SequenceRule& place) {
  scan_level(code, all, monoid, term, place, 0);
}

Expr bits_for(const Expr& count) {
  // No array on a device has more elements.
  constexpr int kMostBits = 40;
  Expr bits = 0;
  for (int bit = 0; bit < kMostBits; ++bit)
    bits = bits + cast(kIndex, lt(int64_t{1} << bit, count));
  return bits;
}

Expr count_leading(Procedure& code, const Expr& length, const Expr& bits,
                   const std::function<Expr(const Expr& index)>& holds) {
  Expr count = code.variable(0);
  code.repeat(bits + 1, [&](const Var& step) {
    const Expr more = code.variable(count + power_of_two(bits - step));
    code.when(le(more, length),
              [&] { code.when(holds(more - 1), [&] { code.set(count, more); }); });
  });
  return count;
}

// A merge sort. In each pass, an item's new rank is its rank in its own run plus the number of
// items before it in the neighbouring run. A run keeps only the ranks that are wanted:
//
//   runs 2 5 | 1 3,  ranks 0+1, 1+2 | 0+0, 1+1,  merged 1 2 3 5
SequenceRule sort_in_parallel(Procedure& code, const Sequences& all, const Expr& wanted,
                              const Precedes& precedes) {
  const Exprs shape = {all.count, all.length};
  const Buffer turns = code.array(kIndex, {2, all.count, all.length});
  code.in_parallel(shape, [&](const Exprs& at) {
    constexpr int64_t kRun = 1 << kFirstRunBits;
    const Expr start = at[1] / kRun * kRun;
    const Expr rank = code.variable(0);
    code.repeat(minimum(kRun, all.length - start), [&](const Var& other) {
      code.set(rank, rank + cast(kIndex, precedes(at[0], start + other, at[1])));
    });
    code.set(turns[{0, at[0], start + rank}], at[1]);
  });
  const Expr passes = maximum(bits_for(all.length) - kFirstRunBits, 0);
  code.repeat(passes, [&](const Var& pass) {
    code.in_parallel(shape, [&](const Exprs& at) {
      const Expr run = code.variable(power_of_two(pass + kFirstRunBits));
      const Expr own_rank = code.variable(at[1] & (run - 1));
      code.when(lt(own_rank, wanted), [&] {
        const Expr item = code.variable(turns[{pass % 2, at[0], at[1]}]);
        const Expr other = code.variable(make_op(Op::Xor, {at[1] - own_rank, run}));
        const Expr before = count_leading(
            code, minimum(minimum(run, wanted), all.length - other), pass + kFirstRunBits,
            [&](const Expr& rank) {
              return precedes(at[0], code.variable(turns[{pass % 2, at[0], other + rank}]), item);
            });
        code.set(
            turns[{(pass + 1) % 2, at[0], minimum(other, at[1] - own_rank) + own_rank + before}],
            item);
      });
    });
  });
  return
      [=](const Expr& sequence, const Expr& rank) { return turns[{passes % 2, sequence, rank}]; };
}

}  // namespace tw

#include "ops/quantized/bit_packing.h"

#include <bit>

#include "ops/axes.h"

namespace tw {
namespace {

/// A group of codes as the digits of a number.
struct CodeGroup {
  CodeGroup(GraphBuilder& graph, const BitPacking& packing) {
    const auto [word, radix, group] = packing;
    if (radix < 2 || radix > 256 || group < 1) fail("a code must have from 2 to 256 values");
    Exprs powers;
    int64_t limit = 1;
    for (; std::ssize(powers) < group; limit *= radix) {
      if (limit > INT64_MAX / radix) fail("a group of {} codes does not fit in 63 bits", group);
      powers.emplace_back(limit);
    }
    bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)));
    place_values = graph.literal(kUInt64, {group}, powers);
  }

  int64_t bits;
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
        const Expr lowered =
            make_op(Op::ShiftRight, {cast(kUInt64, bits), cast(kUInt64, maximum(-offset, 0))});
        return make_op(Op::ShiftLeft, {lowered, cast(kUInt64, maximum(offset, 0))});
      });
}

}  // namespace

Buffer pack_codes(GraphBuilder& graph, const Buffer& codes, size_t axis,
                  const BitPacking& packing) {
  const CodeGroup group(graph, packing);
  const Expr& count = codes->shape[axis];
  const Expr groups = ceil_div(count, packing.group);
  const Buffer numbers =
      graph.reduce(with_items(codes->shape, {axis}, {groups}), Reducer::Sum, {packing.group},
                   [&](const Exprs& at, const Exprs& digit) {
                     const Expr index = at[axis] * packing.group + digit[0];
                     const Expr code = cast(kUInt64, codes[with_items(at, {axis}, {index})]);
                     return select(lt(index, count), code * group.place_values[digit], 0);
                   });
  const Buffer words = recut(graph, numbers, axis, group.bits, packing.word.bits,
                             ceil_div(groups * group.bits, packing.word.bits));
  return graph.compute(words->shape,
                       [&](const Exprs& at) { return cast(packing.word, words[at]); });
}

Buffer unpack_codes(GraphBuilder& graph, const Buffer& words, size_t axis,
                    const BitPacking& packing, const Expr& count) {
  const CodeGroup group(graph, packing);
  const Expr groups = ceil_div(count, packing.group);
  const Expr needed = ceil_div(groups * group.bits, packing.word.bits);
  graph.require(eq(words->shape[axis], needed), "{} codes take {} words, not {}",
                {count, needed, words->shape[axis]});
  const Buffer numbers = recut(graph, words, axis, packing.word.bits, group.bits, groups);
  const Expr mask = make_const(Scalar{kUInt64, (uint64_t{1} << group.bits) - 1});
  return graph.compute(with_items(words->shape, {axis}, {count}), [&](const Exprs& at) {
    const Expr number = numbers[with_items(at, {axis}, {at[axis] / packing.group})] & mask;
    return cast(kUInt8, number / group.place_values[{at[axis] % packing.group}] % packing.radix);
  });
}

}  // namespace tw

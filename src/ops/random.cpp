#include "ops/random.h"

#include <numbers>

#include "ir/formulas.h"
#include "ops/reductions.h"
#include "support/narrow_floats.h"

namespace tw {
namespace {

Expr hash_word(uint64_t value) { return make_const(kUInt32, value & UINT32_MAX); }

/// MurmurHash3's finaliser: each bit of the result depends on every bit of `x`.
Expr scramble(Expr x) {
  const auto fold = [](const Expr& v, uint64_t shift) {
    return make_op(Op::Xor, {v, make_op(Op::ShiftRight, {v, hash_word(shift)})});
  };
  x = fold(x, 16) * hash_word(0x85ebca6b);
  return fold(fold(x, 13) * hash_word(0xc2b2ae35), 16);
}

/// Scrambling repeats its operand eight times, so a key that varies is computed first.
Expr stored_key(GraphBuilder& graph, const Expr& key) {
  if (key.op() == Op::Const) return key;
  const Buffer cell = graph.declare(key.type(), {});
  graph.kernel(make_stmt(Store{cell, {}, key}));
  return cell[{}];
}

Expr key_of(GraphBuilder& graph, const NoiseSeed& seed) {
  Expr key = scramble(hash_word(seed.value));
  for (const Expr& index : seed.counters)
    key = stored_key(graph, scramble(key + cast(kUInt32, index + 1)));
  return key;
}

/// Uniform in [0, 1), on a grid that `type` holds exactly. Each `stream` is independent.
Buffer unit_noise(GraphBuilder& graph, const NoiseSeed& seed, const Exprs& shape, DType type,
                  uint64_t stream) {
  const Expr key = stored_key(graph, scramble(key_of(graph, seed) + hash_word(stream + 1)));
  const Buffer first = graph.compute(shape, [&](const Exprs& at) {
    return scramble(cast(kUInt32, flatten_index(at, shape)) * hash_word(0x9e3779b9) + key);
  });
  const uint64_t bits =
      type.is_narrow_float() ? static_cast<uint64_t>(format_of(type).fraction_bits) + 1 : 24;
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr hash = scramble(make_op(Op::Xor, {first[at], scramble(~key)}));
    const Expr top = cast(kInt32, make_op(Op::ShiftRight, {hash, hash_word(32 - bits)}));
    return cast(accumulator_type(type), top) * (1.0 / static_cast<double>(1U << bits));
  });
}

}  // namespace

Buffer uniform_noise(GraphBuilder& graph, const NoiseSeed& seed, const Exprs& shape, DType type,
                     double low, double high) {
  const Buffer unit = unit_noise(graph, seed, shape, type, 0);
  // In halves, since the whole span may overflow.
  return graph.compute(shape, [&](const Exprs& at) {
    return cast(type, (unit[at] * (high / 2 - low / 2) + low / 2) * 2.0);
  });
}

// Box and Muller's transform.
Buffer normal_noise(GraphBuilder& graph, const NoiseSeed& seed, const Exprs& shape, DType type,
                    double centre, double deviation) {
  const Buffer height = unit_noise(graph, seed, shape, accumulator_type(type), 0);
  const Buffer turn = unit_noise(graph, seed, shape, accumulator_type(type), 1);
  return graph.compute(shape, [&](const Exprs& at) {
    const Expr radius = square_root(logarithm(1.0 - height[at]) * -2.0);
    return cast(
        type, radius * make_op(Op::Cos, {turn[at] * (2 * std::numbers::pi)}) * deviation + centre);
  });
}

Buffer bernoulli(GraphBuilder& graph, const NoiseSeed& seed, const Buffer& chance, DType type) {
  require_floats(chance);
  const Buffer unit = unit_noise(graph, seed, chance->shape, accumulator_type(chance->type), 0);
  return graph.compute(chance->shape, [&](const Exprs& at) {
    return cast(type, lt(unit[at], cast(unit->type, chance[at])));
  });
}

}  // namespace tw

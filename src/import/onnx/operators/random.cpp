// Noise is a hash of the node's seed, of the loops' counters and of the element's position. So it
// is the same in every call, on every machine and for any number of threads.

#include <bit>
#include <numbers>

#include "import/onnx/operator.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Expr word(uint64_t value) { return make_const(kUInt32, value & UINT32_MAX); }

/// MurmurHash3's finaliser: each bit of the result depends on every bit of `x`.
Expr scramble(Expr x) {
  const auto fold = [](const Expr& v, uint64_t shift) {
    return make_op(Op::Xor, {v, make_op(Op::ShiftRight, {v, word(shift)})});
  };
  x = fold(x, 16) * word(0x85ebca6b);
  return fold(fold(x, 13) * word(0xc2b2ae35), 16);
}

/// Scrambling repeats its operand eight times, so a key that varies is computed first.
Expr stored(NodeView& node, const Expr& key) {
  if (key.op() == Op::Const) return key;
  const Buffer cell = node.graph.declare(key.type(), {});
  node.graph.kernel(make_stmt(Store{cell, {}, key}));
  return cell[{}];
}

/// Nodes without a seed get one from their place, so that no two agree.
Expr key_of(NodeView& node) {
  const uint64_t path = node.place.path;
  Expr key = scramble(word(node.has("seed")
                               ? std::bit_cast<uint32_t>(static_cast<float>(node.real("seed")))
                               : path ^ (path >> 32)));
  for (const Expr& index : node.place.iterations)
    key = stored(node, scramble(key + cast(kUInt32, index + 1)));
  return key;
}

/// Uniform in [0, 1), on a grid that `type` holds exactly. Each `stream` is independent.
Buffer uniform(NodeView& node, const Exprs& shape, DType type, uint64_t stream) {
  const Expr key = stored(node, scramble(key_of(node) + word(stream + 1)));
  const Buffer first = node.graph.compute(shape, [&](const Exprs& at) {
    return scramble(cast(kUInt32, flatten_index(at, shape)) * word(0x9e3779b9) + key);
  });
  const uint64_t bits = type == kFloat16 ? 11 : 24;
  return node.graph.compute(shape, [&](const Exprs& at) {
    const Expr hash = scramble(make_op(Op::Xor, {first[at], scramble(~key)}));
    const Expr top = cast(kInt32, make_op(Op::ShiftRight, {hash, word(32 - bits)}));
    return cast(accumulator_type(type), top) * (1.0 / static_cast<double>(1U << bits));
  });
}

DType result_type(NodeView& node, DType fallback) {
  return node.has("dtype") ? element_type(node.integer("dtype")) : fallback;
}

Buffer uniform_noise(NodeView& node, const Exprs& shape, DType type) {
  const double low = node.real("low", 0);
  const double span = node.real("high", 1) - low;
  const Buffer unit = uniform(node, shape, type, 0);
  return node.graph.compute(shape,
                            [&](const Exprs& at) { return cast(type, unit[at] * span + low); });
}

/// Box and Muller's transform.
Buffer normal_noise(NodeView& node, const Exprs& shape, DType type) {
  const double mean = node.real("mean", 0);
  const double scale = node.real("scale", 1);
  const Buffer height = uniform(node, shape, accumulator_type(type), 0);
  const Buffer turn = uniform(node, shape, accumulator_type(type), 1);
  return node.graph.compute(shape, [&](const Exprs& at) {
    const Expr radius = make_op(Op::Sqrt, {make_op(Op::Log, {1.0 - height[at]}) * -2.0});
    return cast(type,
                radius * make_op(Op::Cos, {turn[at] * (2 * std::numbers::pi)}) * scale + mean);
  });
}

NodeImporter noise(Buffer (*draw)(NodeView&, const Exprs&, DType), bool like_input) {
  return [=](NodeView& node) {
    const DType type = result_type(node, like_input ? node.input(0)->type : kFloat32);
    if (!type.is_float()) fail("the noise must be of a float type, not {}", type.name());
    if (like_input) return draw(node, node.input(0)->shape, type);
    const Dims shape = node.integers("shape");
    return draw(node, {shape.begin(), shape.end()}, type);
  };
}

Outputs bernoulli(NodeView& node) {
  const Buffer& chance = node.input(0);
  require_floats(chance);
  const DType type = result_type(node, chance->type);
  const Buffer unit = uniform(node, chance->shape, accumulator_type(chance->type), 0);
  return node.graph.compute(chance->shape, [&](const Exprs& at) {
    return cast(type, lt(unit[at], cast(unit->type, chance[at])));
  });
}

}  // namespace

OperatorTable random_operators() {
  return {
      {"Bernoulli", bernoulli},
      {"RandomNormal", noise(normal_noise, false)},
      {"RandomNormalLike", noise(normal_noise, true)},
      {"RandomUniform", noise(uniform_noise, false)},
      {"RandomUniformLike", noise(uniform_noise, true)},
  };
}

}  // namespace tw::onnx

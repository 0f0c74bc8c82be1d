// Operators that draw noise.

#include "ops/random.h"

#include <bit>

#include "import/onnx/operator.h"

namespace tw::onnx {
namespace {

/// Nodes without a seed get one from their place, so that no two agree.
NoiseSeed seed_of(NodeView& node) {
  const uint64_t path = node.place.path;
  return {node.has("seed") ? std::bit_cast<uint32_t>(static_cast<float>(node.real("seed")))
                           : static_cast<uint32_t>(path ^ (path >> 32)),
          node.place.iterations};
}

DType result_type(NodeView& node, DType fallback) {
  return node.has("dtype") ? element_type(node.integer("dtype")) : fallback;
}

Buffer draw_uniform(NodeView& node, const Exprs& shape, DType type) {
  return uniform_noise(node.graph, seed_of(node), shape, type, node.real("low", 0),
                       node.real("high", 1));
}

Buffer draw_normal(NodeView& node, const Exprs& shape, DType type) {
  return normal_noise(node.graph, seed_of(node), shape, type, node.real("mean", 0),
                      node.real("scale", 1));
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

Outputs draw_bernoulli(NodeView& node) {
  const Buffer& chance = node.input(0);
  return bernoulli(node.graph, seed_of(node), chance, result_type(node, chance->type));
}

}  // namespace

OperatorTable random_operators() {
  return {
      {"Bernoulli", draw_bernoulli},
      {"RandomNormal", noise(draw_normal, false)},
      {"RandomNormalLike", noise(draw_normal, true)},
      {"RandomUniform", noise(draw_uniform, false)},
      {"RandomUniformLike", noise(draw_uniform, true)},
  };
}

}  // namespace tw::onnx

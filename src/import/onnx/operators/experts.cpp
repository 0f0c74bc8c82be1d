// ONNX Runtime's mixtures of experts.

#include "ops/experts.h"

#include <cmath>

#include "import/onnx/operators/formulas.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/movement.h"
#include "ops/quantized/blocked_matrix.h"

namespace tw::onnx {
namespace {

/// Each row has a gate and a value for each feature: in turns, or one half after the other.
Buffer gated(NodeView& node, const Buffer& x) {
  const int64_t fusion = node.integer("swiglu_fusion", 0);
  if (fusion != 1 && fusion != 2) fail("swiglu needs a 'swiglu_fusion' of 1 or 2, not {}", fusion);
  const double limit = node.real("swiglu_limit", HUGE_VAL);
  const double alpha = node.real("activation_alpha", 1);
  const double beta = node.real("activation_beta", 0);
  node.graph.require(eq(x->shape[1] % 2, 0), "{} features do not make pairs", {x->shape[1]});
  const Expr half = node.graph.simplify(x->shape[1] / 2);
  return node.graph.compute({x->shape[0], half}, [&](const Exprs& at) {
    const auto part = [&](int64_t side) {
      const Expr column = fusion == 1 ? at[1] * 2 + side : at[1] + half * side;
      return cast(real_type(x->type), x[{at[0], column}]);
    };
    return cast(x->type,
                swish(minimum(part(0), limit), alpha) * (clamp(part(1), -limit, limit) + beta));
  });
}

Buffer activated(NodeView& node, const Buffer& x) {
  for (const char* name : {"swiglu_fusion", "swiglu_limit", "activation_alpha", "activation_beta"})
    node.ignore(name);
  const std::vector<Unary> curves = {relu, [](const Expr& v) { return gelu(v, true); },
                                     [](const Expr& v) { return swish(v, 1); },
                                     [](const Expr& v) { return v; }};
  const size_t kind =
      choice_of(node, "activation_type", {"relu", "gelu", "silu", "identity", "swiglu"});
  if (kind == curves.size()) return gated(node, x);
  return elementwise_widened(node.graph, {x}, [&](const Exprs& v) { return curves[kind](v[0]); });
}

Outputs mix(NodeView& node, const ExpertLayer& up, const ExpertLayer& down) {
  GraphBuilder& graph = node.graph;
  require_unset(node, {"use_sparse_mixer", "swiglu_limit_after_activation"});
  const Buffer& x = node.input(0);
  require_rank(x, 2, 3, "the input");
  require_floats(x);
  const Buffer rows =
      reshape(graph, x, {product(slice(x->shape, 0, x.rank() - 1)), x->shape.back()});
  const Experts experts{up, down, [&](const Buffer& wide) { return activated(node, wide); },
                        node.integer("k", 1), node.integer("normalize_routing_weights", 0) != 0};
  return reshape(graph, mix_experts(graph, rows, node.input(1), experts), x->shape);
}

Outputs float_experts(NodeView& node) {
  return mix(node, {node.input(2), node.optional_input(3)},
             {node.input(4), node.optional_input(5)});
}

/// The codes are at `position`, and the scales and the bias follow them.
ExpertLayer quantized_layer(NodeView& node, size_t position, size_t zero_points) {
  GraphBuilder& graph = node.graph;
  const auto bits = static_cast<int>(node.integer("expert_weight_bits", 4));
  if (bits != 2 && bits != 4 && bits != 8)
    fail("the weights must have 2, 4 or 8 bits, not {}", bits);
  const Buffer& bytes = node.input(position);
  require_rank(bytes, 3, 3, "the weights");
  const std::optional<int64_t> depth = graph.simplify(bytes->shape[2] * (8 / bits)).as_int();
  if (!depth) fail("the weights must have a fixed shape");
  const int64_t stated = node.integer("block_size", 0);
  const int64_t block = stated > 0 ? stated : std::max<int64_t>(*depth, 1);
  const Exprs shape = with_items(bytes->shape, {2}, {ceil_div(*depth, block)});
  Quantization by{reshape(graph, node.input(position + 1), shape),
                  graph.literal(kUInt8, {}, {1 << (bits - 1)}), 2, block};
  if (const Buffer packed = node.optional_input(zero_points)) {
    by.zero =
        reshape(graph, unpack_codes(graph, packed, bits, shape[packed.rank() == 3 ? 2 : 1]), shape);
  }
  return {dequantize(graph, unpack_codes(graph, bytes, bits, *depth), by, node.input(0)->type),
          node.optional_input(position + 2)};
}

Outputs quantized_experts(NodeView& node) {
  choice_of(node, "quant_type", {"int"});
  node.ignore("accuracy_level");
  if (node.integer("weights_prepacked", 0) > 0) fail("its weights are packed for a GPU");
  if (node.has_input(8)) fail("a third layer of weights is not supported");
  const ExpertLayer up = quantized_layer(node, 2, 11);
  return mix(node, up, quantized_layer(node, 5, 12));
}

}  // namespace

OperatorTable expert_operators() {
  return {{"com.microsoft::MoE", float_experts}, {"com.microsoft::QMoE", quantized_experts}};
}

}  // namespace tw::onnx

// Normalisations, softmax among them, and the losses that are built on it.

#include "ops/normalization.h"

#include "import/onnx/operators/formulas.h"

namespace tw::onnx {
namespace {

const Buffer& float_input(NodeView& node, size_t least_rank) {
  const Buffer& x = node.input(0);
  require_floats(x);
  require_rank(x, least_rank, SIZE_MAX, "the input");
  return x;
}

Axes trailing_axes(NodeView& node) {
  const size_t rank = node.input(0).rank();
  return axis_range(resolve_axis(node.integer("axis", -1), rank), rank);
}

Outputs batch_normalization(NodeView& node) {
  node.ignore("momentum");
  if (node.integer("training_mode", 0) != 0) fail("training mode is not supported");
  const Buffer& x = float_input(node, 2);
  return batch_norm(node.graph, x, {node.input(1), node.input(2)}, node.input(3), node.input(4),
                    node.real("epsilon", 1e-5), node.integer("spatial", 1) != 0);
}

Outputs instance_normalization(NodeView& node) {
  const Buffer& x = float_input(node, 3);
  return instance_norm(node.graph, x, {node.input(1), node.input(2)}, node.real("epsilon", 1e-5));
}

Outputs group_normalization(NodeView& node) {
  node.ignore("stash_type");
  const Buffer& x = float_input(node, 2);
  // Before opset 21 there is one scale for each group, and from then on one for each channel.
  return group_norm(node.graph, x, node.integer("num_groups"), {node.input(1), node.input(2)},
                    node.real("epsilon", 1e-5), node.opset >= 21)
      .value;
}

Outputs layer_normalization(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = float_input(node, 1);
  const DType stash = element_type(node.integer("stash_type", 1));
  const Axes axes = trailing_axes(node);
  const ScaleAndShift weights{node.input(1), node.optional_input(2)};
  require_broadcast_to(graph, weights.scale, x->shape, "the scale");
  if (weights.shift) require_broadcast_to(graph, weights.shift, x->shape, "the bias");
  const Standardized parts = layer_norm(graph, x, axes, weights, node.real("epsilon", 1e-5));
  return std::vector{parts.value, convert(graph, parts.mean, stash),
                     convert(graph, parts.inverse_deviation, stash)};
}

Outputs rms_normalization(NodeView& node) {
  node.ignore("stash_type");
  const Buffer& x = float_input(node, 1);
  require_broadcast_to(node.graph, node.input(1), x->shape, "the scale");
  const auto [value, factors] =
      rms_norm(node.graph, x, trailing_axes(node), node.input(1), node.real("epsilon", 1e-5));
  return std::vector{value, factors};
}

Outputs mean_variance_normalization(NodeView& node) {
  const Buffer& x = float_input(node, 0);
  const Dims given = node.integers("axes", Dims{0, 2, 3});
  const Axes axes = given.empty() ? axis_range(0, x.rank()) : resolve_axes(given, x.rank());
  return mean_variance_norm(node.graph, x, axes, node.real("epsilon", 1e-9));
}

Outputs lp_normalization(NodeView& node) {
  const Buffer& x = float_input(node, 1);
  return lp_norm(node.graph, x, node.integer("p", 2),
                 resolve_axis(node.integer("axis", -1), x.rank()));
}

Outputs local_response_normalization(NodeView& node) {
  const Buffer& x = float_input(node, 2);
  const int64_t size = node.integer("size");
  if (size < 1 || size > INT32_MAX) fail("'size' must be positive, but is {}", size);
  return local_response_norm(
      node.graph, x,
      {size, node.real("alpha", 1e-4), node.real("beta", 0.75), node.real("bias", 1)});
}

/// Before opset 13 the input counts as a matrix whose columns start at the axis.
Axes softmax_axes(NodeView& node) {
  const size_t rank = node.input(0).rank();
  const size_t axis = resolve_axis(node.integer("axis", node.opset < 13 ? 1 : -1), rank);
  return axis_range(axis, node.opset < 13 ? rank : axis + 1);
}

/// The loss of the labels in input 1, with the class weights in input 2.
Buffer loss_of_labels(NodeView& node, const Buffer& scores) {
  LossOptions options{.reduction = static_cast<LossReduction>(
                          choice_of(node, "reduction", {"mean", "sum", "none"}))};
  if (node.has_input(2)) options.weights = node.input(2);
  if (node.has("ignore_index")) options.ignored = node.integer("ignore_index");
  return likelihood_loss(node.graph, scores, node.input(1), options);
}

Outputs cross_entropy(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = float_input(node, 2);
  const Buffer scores = log_softmax(graph, convert(graph, x, accumulator_type(x->type)), {1});
  return std::vector{convert(graph, loss_of_labels(node, scores), x->type),
                     convert(graph, scores, x->type)};
}

}  // namespace

OperatorTable normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"Hardmax",
       [](NodeView& node) { return hardmax(node.graph, node.input(0), softmax_axes(node)); }},
      {"InstanceNormalization", instance_normalization},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LogSoftmax",
       [](NodeView& node) { return log_softmax(node.graph, node.input(0), softmax_axes(node)); }},
      {"LpNormalization", lp_normalization},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"NegativeLogLikelihoodLoss",
       [](NodeView& node) { return loss_of_labels(node, float_input(node, 2)); }},
      {"RMSNormalization", rms_normalization},
      {"SimplifiedLayerNormalization", rms_normalization},
      {"Softmax",
       [](NodeView& node) { return softmax(node.graph, node.input(0), softmax_axes(node)); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
}

}  // namespace tw::onnx

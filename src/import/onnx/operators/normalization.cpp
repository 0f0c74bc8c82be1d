// Normalisations, softmax among them, and the losses that are built on it.

#include "import/onnx/operators/formulas.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// The first input, in the type that sums are taken in.
Buffer widened_input(NodeView& node, size_t least_rank) {
  const Buffer& x = node.input(0);
  require_floats(x);
  require_rank(x, least_rank, SIZE_MAX, "the input");
  return convert(node.graph, x, accumulator_type(x->type));
}

Buffer narrowed(NodeView& node, const Buffer& y) {
  return convert(node.graph, y, node.input(0)->type);
}

/// Multiplies by input 1 and adds input 2, both along axis 1.
Buffer scale_channels(NodeView& node, const Buffer& x) {
  const Buffer scaled = along_axis(node.graph, Op::Mul, x, node.input(1), 1);
  return along_axis(node.graph, Op::Add, scaled, node.input(2), 1);
}

Axes trailing_axes(NodeView& node) {
  const size_t rank = node.input(0).rank();
  return axis_range(resolve_axis(node.integer("axis", -1), rank), rank);
}

Outputs batch_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("momentum");
  if (node.integer("training_mode", 0) != 0) fail("training mode is not supported");
  const Buffer x = widened_input(node, 2);
  const auto parameter = [&](size_t i) { return convert(graph, node.input(i), x->type); };
  const double epsilon = node.real("epsilon", 1e-5);
  const Buffer scale = elementwise(graph, {parameter(1), parameter(4)}, [&](const Exprs& v) {
    return v[0] / square_root(v[1] + epsilon);
  });
  const Buffer shift = elementwise(graph, {parameter(2), parameter(3), scale},
                                   [](const Exprs& v) { return v[0] - v[1] * v[2]; });
  if (node.integer("spatial", 1) == 0) {
    require_shape(graph, shift, slice(x->shape, 1), "each parameter");
    return narrowed(node, elementwise(graph, {x, scale, shift},
                                      [](const Exprs& v) { return v[0] * v[1] + v[2]; }));
  }
  return narrowed(node,
                  along_axis(graph, Op::Add, along_axis(graph, Op::Mul, x, scale, 1), shift, 1));
}

Outputs instance_norm(NodeView& node) {
  const Buffer x = widened_input(node, 3);
  const Standardized parts =
      standardize(node.graph, x, axis_range(2, x.rank()), node.real("epsilon", 1e-5));
  return narrowed(node, scale_channels(node, parts.value));
}

Outputs group_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("stash_type");
  const Buffer x = widened_input(node, 2);
  const int64_t groups = node.integer("num_groups");
  graph.require(Expr(groups > 0) & eq(x->shape[1] % groups, 0),
                "{} channels do not divide into {} groups", {x->shape[1], groups});
  const Buffer grouped =
      reshape(graph, x, concat({x->shape[0], groups, x->shape[1] / groups}, slice(x->shape, 2)));
  const Buffer y =
      standardize(graph, grouped, axis_range(2, grouped.rank()), node.real("epsilon", 1e-5)).value;
  // Before opset 21 there is one scale for each group, and from then on one for each channel.
  return narrowed(node, node.opset < 21 ? reshape(graph, scale_channels(node, y), x->shape)
                                        : scale_channels(node, reshape(graph, y, x->shape)));
}

Outputs layer_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer x = widened_input(node, 1);
  const DType stash = element_type(node.integer("stash_type", 1));
  const Standardized parts = standardize(graph, x, trailing_axes(node), node.real("epsilon", 1e-5));
  require_broadcast_to(graph, node.input(1), x->shape, "the scale");
  if (node.has_input(2)) require_broadcast_to(graph, node.input(2), x->shape, "the bias");
  Buffer y = elementwise(graph, Op::Mul, {narrowed(node, parts.value), node.input(1)});
  if (node.has_input(2)) y = elementwise(graph, Op::Add, {y, node.input(2)});
  return std::vector{y, convert(graph, parts.mean, stash),
                     convert(graph, parts.inverse_deviation, stash)};
}

Outputs rms_norm(NodeView& node) {
  node.ignore("stash_type");
  const Buffer x = widened_input(node, 1);
  const Buffer& scale = node.input(1);
  require_broadcast_to(node.graph, scale, x->shape, "the scale");
  const Buffer inverse =
      inverse_root_mean_square(node.graph, x, trailing_axes(node), node.real("epsilon", 1e-5));
  return elementwise(node.graph, {x, inverse, scale},
                     [&](const Exprs& v) { return cast(scale->type, v[0] * v[1]) * v[2]; });
}

Outputs mean_variance_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer x = widened_input(node, 0);
  const Dims given = node.integers("axes", Dims{0, 2, 3});
  const Axes axes = given.empty() ? axis_range(0, x.rank()) : resolve_axes(given, x.rank());
  const Buffer centred = elementwise(graph, Op::Sub, {x, mean(graph, x, axes, true)});
  const Buffer variance = mean(graph, elementwise(graph, Op::Mul, {centred, centred}), axes, true);
  const double epsilon = node.real("epsilon", 1e-9);
  return narrowed(node, elementwise(graph, {centred, variance}, [&](const Exprs& v) {
                    return v[0] / (square_root(v[1]) + epsilon);
                  }));
}

Outputs lp_norm(NodeView& node) {
  const Buffer x = widened_input(node, 1);
  const Buffer length = norm(node.graph, x, node.integer("p", 2),
                             {resolve_axis(node.integer("axis", -1), x.rank())}, true);
  return narrowed(node, elementwise(node.graph, {x, length}, [](const Exprs& v) {
                    return select(eq(v[1], 0), 0, v[0] / v[1]);
                  }));
}

Outputs local_response_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer x = widened_input(node, 2);
  const int64_t size = node.integer("size");
  if (size < 1 || size > INT32_MAX) fail("'size' must be positive, but is {}", size);
  const Exprs none(x.rank(), 0);
  const Buffer squares =
      pad(graph, elementwise(graph, Op::Mul, {x, x}), with_items(none, {1}, {(size - 1) / 2}),
          with_items(none, {1}, {size / 2}), make_const(x->type, 0));
  const Buffer total =
      graph.reduce(x->shape, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& k) {
        return squares[with_items(at, {1}, {at[1] + k[0]})];
      });
  const double gain = node.real("alpha", 1e-4) / static_cast<double>(size);
  const Expr beta = make_const(x->type, node.real("beta", 0.75));
  return narrowed(node, elementwise(graph, {x, total}, [&](const Exprs& v) {
                    return v[0] / power(v[1] * gain + node.real("bias", 1), beta);
                  }));
}

/// Before opset 13 the input counts as a matrix whose columns start at the axis.
Axes softmax_axes(NodeView& node) {
  const size_t rank = node.input(0).rank();
  const size_t axis = resolve_axis(node.integer("axis", node.opset < 13 ? 1 : -1), rank);
  return axis_range(axis, node.opset < 13 ? rank : axis + 1);
}

Outputs hardmax(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Axes axes = softmax_axes(node);
  if (x.size().as_int() == 0) return x;
  const Buffer rows = reshape(graph, x,
                              {product(slice(x->shape, 0, axes[0])), product(take(x->shape, axes)),
                               product(slice(x->shape, axes.back() + 1))});
  const Buffer best = position_of(graph, rows, Reducer::Max, 1, false, false);
  const Buffer marks = graph.compute(
      rows->shape, [&](const Exprs& at) { return cast(x->type, eq(at[1], best[{at[0], at[2]}])); });
  return reshape(graph, marks, x->shape);
}

/// The loss of the labels in input 1, with the class weights in input 2.
Buffer likelihood_loss(NodeView& node, const Buffer& scores) {
  GraphBuilder& graph = node.graph;
  const Buffer& labels = node.input(1);
  const Exprs shape = drop(scores->shape, {1});
  require_shape(graph, labels, shape, "the labels");
  if (node.has_input(2)) require_shape(graph, node.input(2), {scores->shape[1]}, "the weights");
  const auto is_ignored = [&](const Exprs& at) -> Expr {
    if (!node.has("ignore_index")) return false;
    return eq(cast(kIndex, labels[at]), node.integer("ignore_index"));
  };
  const Buffer classes = checked_indices(
      graph,
      graph.compute(shape, [&](const Exprs& at) { return select(is_ignored(at), 0, labels[at]); }),
      scores->shape[1]);
  const Buffer weights = graph.compute(shape, [&](const Exprs& at) {
    const Expr weight = node.has_input(2) ? node.input(2)[{classes[at]}] : 1;
    return select(is_ignored(at), 0, cast(scores->type, weight));
  });
  const Buffer losses = graph.compute(shape, [&](const Exprs& at) {
    const Expr score = scores[concat({at[0], classes[at]}, slice(at, 1))];
    return select(is_ignored(at), 0, -score * weights[at]);
  });
  const auto sum = [&](const Buffer& x) {
    return reduce(graph, x, Reducer::Sum, axis_range(0, x.rank()), false);
  };
  switch (choice_of(node, "reduction", {"mean", "sum", "none"})) {
    case 0: return narrowed(node, elementwise(graph, Op::Div, {sum(losses), sum(weights)}));
    case 1: return narrowed(node, sum(losses));
    default: return narrowed(node, losses);
  }
}

Outputs cross_entropy(NodeView& node) {
  const Buffer scores = log_softmax(node.graph, widened_input(node, 2), {1});
  return std::vector{likelihood_loss(node, scores), narrowed(node, scores)};
}

}  // namespace

OperatorTable normalization_operators() {
  return {
      {"BatchNormalization", batch_norm},
      {"GroupNormalization", group_norm},
      {"Hardmax", hardmax},
      {"InstanceNormalization", instance_norm},
      {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},
      {"LogSoftmax",
       [](NodeView& node) { return log_softmax(node.graph, node.input(0), softmax_axes(node)); }},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"NegativeLogLikelihoodLoss",
       [](NodeView& node) { return likelihood_loss(node, widened_input(node, 2)); }},
      {"RMSNormalization", rms_norm},
      {"Softmax",
       [](NodeView& node) { return softmax(node.graph, node.input(0), softmax_axes(node)); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
  };
}

}  // namespace tw::onnx

#include "ops/normalization.h"

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tw {
namespace {

Buffer in_accumulator_type(GraphBuilder& graph, const Buffer& x) {
  return convert(graph, x, accumulator_type(x->type));
}

Buffer scale_channels(GraphBuilder& graph, const Buffer& x, const ScaleAndShift& weights) {
  const Buffer scaled = along_axis(graph, Op::Mul, x, weights.scale, 1);
  return along_axis(graph, Op::Add, scaled, weights.shift, 1);
}

/// What brings `count` numbers, whose squares have this sum, to a root mean square of one.
Expr rms_factor(const Expr& squares, const Expr& count, double epsilon) {
  return 1.0 / square_root(squares / cast(squares.type(), count) + epsilon);
}

/// The same along `axes`, which are kept.
Buffer rms_factors(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon) {
  const Expr count = product(take(x->shape, axes));
  return elementwise(graph, {sum_of_squares(graph, x, axes, true)},
                     [&](const Exprs& v) { return rms_factor(v[0], count, epsilon); });
}

/// Adds up the channels' sums in groups of `size`, and gives each channel `finish` of its group's
/// total. The image itself is then never reshaped, so it may have any layout.
Buffer group_statistic(GraphBuilder& graph, const Buffer& channel_sums, const Expr& size,
                       const std::function<Expr(const Expr&)>& finish) {
  const Exprs& shape = channel_sums->shape;
  const Buffer totals = graph.reduce(
      {shape[0], shape[1] / size}, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& k) {
        return channel_sums[with_items(Exprs(shape.size(), 0), {0, 1},
                                       {at[0], at[1] * size + k[0]})];
      });
  return graph.compute(shape,
                       [&](const Exprs& at) { return finish(totals[{at[0], at[1] / size}]); });
}

}  // namespace

Standardized standardize(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon) {
  const Buffer wide = in_accumulator_type(graph, x);
  const Buffer centre = mean(graph, wide, axes, true);
  const Buffer centred = elementwise(graph, Op::Sub, {wide, centre});
  const Buffer scale = rms_factors(graph, centred, axes, epsilon);
  return {convert(graph, elementwise(graph, Op::Mul, {centred, scale}), x->type), centre, scale};
}

Buffer batch_norm(GraphBuilder& graph, const Buffer& x, const ScaleAndShift& weights,
                  const Buffer& mean, const Buffer& variance, double epsilon, bool per_channel) {
  const Buffer wide = in_accumulator_type(graph, x);
  const auto widened = [&](const Buffer& given) { return convert(graph, given, wide->type); };
  const Buffer scale =
      elementwise(graph, {widened(weights.scale), widened(variance)},
                  [&](const Exprs& v) { return v[0] / square_root(v[1] + epsilon); });
  // The mean is not folded into the shift, where it would cancel against x * scale.
  if (per_channel) {
    const Buffer centred = along_axis(graph, Op::Sub, wide, mean, 1);
    return convert(graph, scale_channels(graph, centred, {scale, weights.shift}), x->type);
  }
  for (const Buffer& parameter : {scale, mean, weights.shift})
    require_shape(graph, parameter, slice(x->shape, 1), "each parameter");
  const Buffer y = elementwise(graph, {wide, widened(mean), scale, widened(weights.shift)},
                               [](const Exprs& v) { return (v[0] - v[1]) * v[2] + v[3]; });
  return convert(graph, y, x->type);
}

Buffer instance_norm(GraphBuilder& graph, const Buffer& x, const ScaleAndShift& weights,
                     double epsilon) {
  // Exporters write a group norm as the instance norm of a reshape.
  const Buffer image = graph.before_reshape(x);
  const int64_t groups = x.rank() > 2 ? x->shape[1].as_int().value_or(0) : 0;
  if (image != x && image.rank() > 2 && groups > 0 &&
      graph.prove(eq(image->shape[0], x->shape[0]) & lt(0, image->shape[1]) &
                  eq(image->shape[1] % groups, 0)))
    return reshape(graph, group_norm(graph, image, groups, weights, epsilon, false).value,
                   x->shape);
  const Buffer y =
      standardize(graph, in_accumulator_type(graph, x), axis_range(2, x.rank()), epsilon).value;
  return convert(graph, scale_channels(graph, y, weights), x->type);
}

Standardized group_norm(GraphBuilder& graph, const Buffer& x, int64_t groups,
                        const ScaleAndShift& weights, double epsilon, bool per_channel) {
  const Buffer wide = in_accumulator_type(graph, x);
  const Exprs& shape = wide->shape;
  graph.require(Expr(groups > 0) & eq(shape[1] % groups, 0),
                "{} channels do not divide into {} groups", {shape[1], groups});
  const Expr size = graph.simplify(shape[1] / groups);
  const Axes space = axis_range(2, shape.size());
  const Expr count = product(slice(shape, 2)) * size;
  const Buffer means =
      group_statistic(graph, reduce(graph, wide, Reducer::Sum, space, true), size,
                      [&](const Expr& total) { return total / cast(wide->type, count); });
  const Buffer centred = elementwise(graph, Op::Sub, {wide, means});
  const Buffer factors =
      group_statistic(graph, sum_of_squares(graph, centred, space, true), size,
                      [&](const Expr& total) { return rms_factor(total, count, epsilon); });
  const auto for_each_channel = [&](const Buffer& given) {
    if (per_channel) return given;
    require_shape(graph, given, {groups}, "each parameter");
    return graph.compute({shape[1]}, [&](const Exprs& at) { return given[{at[0] / size}]; });
  };
  const Buffer y =
      scale_channels(graph, elementwise(graph, Op::Mul, {centred, factors}),
                     {for_each_channel(weights.scale), for_each_channel(weights.shift)});
  return {convert(graph, y, x->type), means, factors};
}

Standardized layer_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes,
                        const ScaleAndShift& weights, double epsilon) {
  Standardized parts = standardize(graph, x, axes, epsilon);
  parts.value = elementwise(graph, Op::Mul, {parts.value, weights.scale});
  if (weights.shift) parts.value = elementwise(graph, Op::Add, {parts.value, weights.shift});
  return parts;
}

RmsNormed rms_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Buffer& gains,
                   double epsilon) {
  const Buffer wide = in_accumulator_type(graph, x);
  const Buffer factors = rms_factors(graph, wide, axes, epsilon);
  const auto scaled = [&](const Exprs& v) { return cast(gains->type, v[0] * v[1]) * v[2]; };
  return {elementwise(graph, {wide, factors, gains}, scaled), factors};
}

Buffer mean_variance_norm(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon) {
  const Buffer wide = in_accumulator_type(graph, x);
  const Buffer centred = elementwise(graph, Op::Sub, {wide, mean(graph, wide, axes, true)});
  const Buffer variance = mean(graph, elementwise(graph, Op::Mul, {centred, centred}), axes, true);
  const Buffer y = elementwise(graph, {centred, variance}, [&](const Exprs& v) {
    return v[0] / (square_root(v[1]) + epsilon);
  });
  return convert(graph, y, x->type);
}

Buffer lp_norm(GraphBuilder& graph, const Buffer& x, int64_t p, size_t axis) {
  const Buffer wide = in_accumulator_type(graph, x);
  const Buffer y = elementwise(graph, {wide, norm(graph, wide, p, {axis}, true)},
                               [](const Exprs& v) { return select(eq(v[1], 0), 0, v[0] / v[1]); });
  return convert(graph, y, x->type);
}

Buffer local_response_norm(GraphBuilder& graph, const Buffer& x, const LocalResponse& response) {
  const Buffer wide = in_accumulator_type(graph, x);
  const int64_t size = response.size;
  const Exprs none(x.rank(), 0);
  const Buffer squares =
      pad(graph, elementwise(graph, Op::Mul, {wide, wide}), with_items(none, {1}, {(size - 1) / 2}),
          with_items(none, {1}, {size / 2}), make_const(wide->type, 0));
  const Buffer total =
      graph.reduce(wide->shape, Reducer::Sum, {size}, [&](const Exprs& at, const Exprs& k) {
        return squares[with_items(at, {1}, {at[1] + k[0]})];
      });
  const double gain = response.alpha / static_cast<double>(size);
  const Buffer y = elementwise(graph, {wide, total}, [&](const Exprs& v) {
    return v[0] / power(v[1] * gain + response.bias, make_const(wide->type, response.beta));
  });
  return convert(graph, y, x->type);
}

Buffer hardmax(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  if (x.size().as_int() == 0) return x;
  const Buffer rows = reshape(graph, x,
                              {product(slice(x->shape, 0, axes[0])), product(take(x->shape, axes)),
                               product(slice(x->shape, axes.back() + 1))});
  const Buffer best = position_of(graph, rows, Reducer::Max, 1, false, false);
  const Buffer marks = graph.compute(
      rows->shape, [&](const Exprs& at) { return cast(x->type, eq(at[1], best[{at[0], at[2]}])); });
  return reshape(graph, marks, x->shape);
}

Buffer likelihood_loss(GraphBuilder& graph, const Buffer& x, const Buffer& labels,
                       const LossOptions& options) {
  const Buffer scores = in_accumulator_type(graph, x);
  const Exprs shape = drop(scores->shape, {1});
  require_shape(graph, labels, shape, "the labels");
  if (options.weights) require_shape(graph, options.weights, {scores->shape[1]}, "the weights");
  const auto unless_ignored = [&](const Exprs& at, const Expr& value) {
    return options.ignored ? select(eq(cast(kIndex, labels[at]), *options.ignored), 0, value)
                           : value;
  };
  const Buffer classes = checked_indices(
      graph, graph.compute(shape, [&](const Exprs& at) { return unless_ignored(at, labels[at]); }),
      scores->shape[1]);
  const Buffer weights = graph.compute(shape, [&](const Exprs& at) {
    const Expr weight = options.weights ? options.weights[{classes[at]}] : 1;
    return unless_ignored(at, cast(scores->type, weight));
  });
  Buffer loss = graph.compute(shape, [&](const Exprs& at) {
    const Expr score = scores[concat({at[0], classes[at]}, slice(at, 1))];
    return unless_ignored(at, -score * weights[at]);
  });
  const auto sum = [&](const Buffer& terms) {
    return reduce(graph, terms, Reducer::Sum, axis_range(0, terms.rank()), false);
  };
  if (options.reduction != LossReduction::None) loss = sum(loss);
  if (options.reduction == LossReduction::Mean)
    loss = elementwise(graph, Op::Div, {loss, sum(weights)});
  return convert(graph, loss, x->type);
}

}  // namespace tw

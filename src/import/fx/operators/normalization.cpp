// Norms and softmaxes. Their gradients come to us decomposed.

#include "ops/normalization.h"

#include "import/fx/call.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

Buffer weight_or(const AtenCall& call, const char* name, const Exprs& shape, double usual) {
  return call.has(name) ? call.widened(name)
                        : full(call.graph, shape, make_const(accumulator_type(call.type()), usual));
}

ScaleAndShift channel_weights(const AtenCall& call) {
  const Exprs shape = {call.shape().at(1)};
  return {weight_or(call, "weight", shape, 1), weight_or(call, "bias", shape, 0)};
}

Tensors layer_normalization(const AtenCall& call) {
  const Buffer x = call.widened("input");
  const Axes axes = axis_range(x.rank() - call.sizes("normalized_shape").size(), x.rank());
  const Standardized parts =
      layer_norm(call.graph, x, axes, {weight_or(call, "weight", {}, 1), call.widened("bias")},
                 call.real("eps"));
  return {parts.value, parts.mean, parts.inverse_deviation};
}

Tensors group_normalization(const AtenCall& call) {
  const Standardized parts = group_norm(call.graph, call.widened("input"), call.integer("group"),
                                        channel_weights(call), call.real("eps"), true);
  const Exprs groups = call.shape(1);
  // Each channel has its group's.
  const auto of_groups = [&](const Buffer& x) {
    return call.graph.compute(groups, [&](const Exprs& at) {
      return x[with_items(Exprs(x.rank(), 0), {0, 1}, {at[0], at[1] * (x->shape[1] / groups[1])})];
    });
  };
  return {parts.value, of_groups(parts.mean), of_groups(parts.inverse_deviation)};
}

Tensors batch_normalization(const AtenCall& call) {
  const Buffer y =
      batch_norm(call.graph, call.widened("input"), channel_weights(call),
                 call.tensor("running_mean"), call.tensor("running_var"), call.real("eps"), true);
  return {y, full(call.graph, call.shape(1), 0), full(call.graph, call.shape(2), 0)};
}

Converter along_dimension(decltype(softmax)* normalize) {
  return single([=](const AtenCall& call) {
    const Buffer x = convert(call.graph, call.with_axis(), accumulator_type(call.type()));
    return normalize(call.graph, x, {call.axis(x)});
  });
}

}  // namespace

AtenTable normalization_operators() {
  return {
      {"_log_softmax.default", along_dimension(log_softmax)},
      {"_native_batch_norm_legit_no_training.default", batch_normalization},
      {"_safe_softmax.default", along_dimension(softmax_or_zeros)},
      {"_softmax.default", along_dimension(softmax)},
      {"native_group_norm.default", group_normalization},
      {"native_layer_norm.default", layer_normalization},
  };
}

}  // namespace tw::fx

// Reductions, running totals and sorts.

#include "ops/reductions.h"

#include "import/fx/call.h"
#include "ops/movement.h"
#include "ops/selection.h"
#include "ops/statistics.h"
#include "ops/updates.h"

namespace tw::fx {
namespace {

/// A reduction's `dtype` is its result's, and the input takes it first.
Buffer as_result_type(const AtenCall& call, const Buffer& x) {
  const Buffer own = convert(call.graph, x, call.type());
  return convert(call.graph, own, call.type().is_bool() ? kInt64 : accumulator_type(call.type()));
}

Converter reducing(Reducer reducer) {
  return single([=](const AtenCall& call) {
    const Buffer x = call.tensor();
    const bool is_logical = reducer == Reducer::And || reducer == Reducer::Or;
    // For these two alone, an empty list names no axis.
    const Axes axes =
        is_logical && call.has("dim") && call.sizes("dim").empty() ? Axes() : call.axes(x);
    const Buffer terms = is_logical ? convert(call.graph, x, kBool) : as_result_type(call, x);
    return reducer == Reducer::Sum ? sum_by_samples(call.graph, terms, axes, call.flag("keepdim"))
                                   : reduce(call.graph, terms, reducer, axes, call.flag("keepdim"));
  });
}

Buffer average(const AtenCall& call) {
  const Buffer x = as_result_type(call, call.tensor());
  return mean_by_samples(call.graph, x, call.axes(x), call.flag("keepdim"));
}

Tensors variance_and_mean(const AtenCall& call) {
  const Buffer x = call.widened();
  const Expr correction = call.has("correction") ? call.number("correction")
                          : call.has("unbiased") ? call.number("unbiased")
                                                 : Expr(1);
  const Moments found = moments(call.graph, x, call.axes(x), correction);
  return {found.variance, found.mean};
}

Converter position(Reducer extreme) {
  return single([=](const AtenCall& call) {
    const Buffer x = call.has("dim") ? call.with_axis() : as_vector(call.graph, call.tensor());
    return position_of(call.graph, x, extreme, call.has("dim") ? call.axis(x) : 0, true, false);
  });
}

Converter value_and_position(Reducer extreme) {
  return [=](const AtenCall& call) -> Tensors {
    const Buffer x = call.with_axis();
    return {reduce(call.graph, x, extreme, {call.axis(x)}, true), position(extreme)(call)[0]};
  };
}

Converter running(Reducer reducer) {
  return single([=](const AtenCall& call) {
    const Buffer x = as_result_type(call, call.with_axis());
    return accumulate(call.graph, x, call.axis(x), reducer, false, false);
  });
}

Buffer running_log_sum_exp(const AtenCall& call) {
  const Buffer x = call.with_axis();
  return accumulate_log_sum_exp(call.graph, x, call.axis(x));
}

Tensors ranked(const AtenCall& call) {
  const Buffer x = call.with_axis();
  const size_t axis = call.axis(x);
  const Expr count = call.has("k") && call.tensor().rank() > 0 ? call.number("k") : x->shape[axis];
  const Ranked found =
      top_k(call.graph, x, axis, count, call.flag("largest") || call.flag("descending"));
  return {found.values, found.positions};
}

}  // namespace

AtenTable reduction_operators() {
  return {
      {"all.default all.dim all.dims", reducing(Reducer::And)},
      {"amax.default max.default", reducing(Reducer::Max)},
      {"amin.default min.default", reducing(Reducer::Min)},
      {"any.default any.dim any.dims", reducing(Reducer::Or)},
      {"argmax.default", position(Reducer::Max)},
      {"argmin.default", position(Reducer::Min)},
      {"cumprod.default", running(Reducer::Product)},
      {"cumsum.default", running(Reducer::Sum)},
      {"logcumsumexp.default", single(running_log_sum_exp)},
      {"max.dim", value_and_position(Reducer::Max)},
      {"mean.default mean.dim", single(average)},
      {"min.dim", value_and_position(Reducer::Min)},
      {"prod.default prod.dim_int", reducing(Reducer::Product)},
      {"sort.default sort.stable topk.default", ranked},
      {"sum.default sum.dim_IntList", reducing(Reducer::Sum)},
      {"var.correction var.dim var_mean.correction", variance_and_mean},
  };
}

}  // namespace tw::fx

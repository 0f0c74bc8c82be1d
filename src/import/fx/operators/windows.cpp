// Convolutions and pools, forward and backward.

#include "import/fx/call.h"
#include "ops/adaptive_pools.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/statistics.h"
#include "ops/transposed.h"
#include "ops/window_gradients.h"

namespace tw::fx {
namespace {

/// One number stands for all dimensions.
Dims for_each_dimension(const AtenCall& call, const char* name, size_t count, const Dims& usual) {
  const Dims given = call.integers(name);
  return given.empty() ? usual : given.size() == 1 ? Dims(count, given[0]) : given;
}

Window window_of(const AtenCall& call, const Exprs& kernel, const Dims& usual_strides = {}) {
  Window window = Window::dense(kernel);
  window.strides = for_each_dimension(call, "stride", kernel.size(), usual_strides);
  window.dilations = for_each_dimension(call, "dilation", kernel.size(), window.dilations);
  window.after = window.before = for_each_dimension(call, "padding", kernel.size(), window.before);
  window.ceil_mode = call.flag("ceil_mode");
  return window;
}

Window pool_window(const AtenCall& call, size_t count) {
  const Dims kernel = for_each_dimension(call, "kernel_size", count, {});
  return window_of(call, {kernel.begin(), kernel.end()}, kernel);
}

/// A pool's input may lack the batch.
Buffer batched(const AtenCall& call, const Buffer& x, size_t count) {
  return x.rank() == count + 2 ? x : unsqueeze(call.graph, x, {0});
}

Buffer convolution(const AtenCall& call) {
  const Buffer weights = call.widened("weight");
  const Window window = window_of(call, slice(weights->shape, 2));
  const int64_t groups = call.integer("groups");
  if (!call.flag("transposed"))
    return convolve(call.graph, call.widened("input"), weights, window, groups,
                    call.widened("bias"));
  return convolve_transposed(
      call.graph, call.widened("input"), weights, call.widened("bias"), window, groups,
      {for_each_dimension(call, "output_padding", window.kernel.size(), {})});
}

// The two kinds of convolution are each other's gradients, so the roles of the images swap.
Tensors convolution_backward(const AtenCall& call) {
  GraphBuilder& graph = call.graph;
  const auto widened = [&](const char* name) {
    return convert(graph, call.tensor(name), accumulator_type(call.tensor(name)->type));
  };
  const Buffer gradient = widened("grad_output");
  const Buffer x = widened("input");
  const Buffer weights = widened("weight");
  const Window window = window_of(call, slice(weights->shape, 2));
  const int64_t groups = call.integer("groups");
  const bool is_transposed = call.flag("transposed");
  Tensors results(3);
  if (call.is_used(0) && is_transposed) {
    const auto whole = [&](size_t axis) { return Cut{axis, 0, x->shape[axis]}; };
    results[0] = cut(graph, convolve(graph, gradient, weights, window, groups),
                     map(axis_range(2, x.rank()), whole));
  } else if (call.is_used(0)) {
    results[0] = image_gradient(graph, gradient, weights, window, groups, slice(x->shape, 2));
  }
  if (call.is_used(1))
    results[1] = filter_gradient(graph, is_transposed ? x : gradient, is_transposed ? gradient : x,
                                 window, groups);
  if (call.is_used(2))
    results[2] = sum_by_samples(graph, gradient, other_axes({1}, x.rank()), false);
  return results;
}

Converter max_pooling(size_t count) {
  return [=](const AtenCall& call) -> Tensors {
    const Buffer x = batched(call, call.tensor(), count);
    const Window window = pool_window(call, count);
    const Buffer peaks = max_pool(call.graph, x, window);
    return {peaks, call.is_used(1) ? peak_places(call.graph, x, peaks, window) : Buffer()};
  };
}

Converter max_pooling_backward(size_t count) {
  return single([=](const AtenCall& call) {
    return max_pool_gradient(call.graph, batched(call, call.widened("grad_output"), count),
                             batched(call, call.tensor("indices"), count), pool_window(call, count),
                             slice(call.shape(), call.shape().size() - count));
  });
}

Divisor divisor_of(const AtenCall& call) {
  return {call.flag("count_include_pad"),
          call.has("divisor_override") ? call.number("divisor_override") : Expr()};
}

Converter average_pooling(size_t count) {
  return single([=](const AtenCall& call) {
    return average_pool(call.graph, batched(call, call.widened(), count), pool_window(call, count),
                        divisor_of(call));
  });
}

Converter average_pooling_backward(size_t count) {
  return single([=](const AtenCall& call) {
    return average_pool_gradient(call.graph, batched(call, call.widened("grad_output"), count),
                                 pool_window(call, count), divisor_of(call),
                                 slice(call.shape(), call.shape().size() - count));
  });
}

Buffer columns_folded(const AtenCall& call) {
  return fold_columns(call.graph, batched(call, call.tensor(), 1), pool_window(call, 2),
                      slice(call.shape(), call.shape().size() - 2));
}

}  // namespace

AtenTable window_operators() {
  return {
      {"_adaptive_avg_pool2d.default _adaptive_avg_pool3d.default",
       single([](const AtenCall& call) {
         return adaptive_average_pool(call.graph, call.widened(), call.shape());
       })},
      {"_adaptive_avg_pool2d_backward.default _adaptive_avg_pool3d_backward.default",
       single([](const AtenCall& call) {
         return adaptive_average_pool_gradient(call.graph, call.widened("grad_output"),
                                               call.shape());
       })},
      {"avg_pool2d.default", average_pooling(2)},
      {"avg_pool2d_backward.default", average_pooling_backward(2)},
      {"avg_pool3d.default", average_pooling(3)},
      {"avg_pool3d_backward.default", average_pooling_backward(3)},
      {"col2im.default", single(columns_folded)},
      {"convolution.default", single(convolution)},
      {"convolution_backward.default", convolution_backward},
      {"max_pool2d_with_indices.default", max_pooling(2)},
      {"max_pool2d_with_indices_backward.default", max_pooling_backward(2)},
      {"max_pool3d_with_indices.default", max_pooling(3)},
      {"max_pool3d_with_indices_backward.default", max_pooling_backward(3)},
  };
}

}  // namespace tw::fx

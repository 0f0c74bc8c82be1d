#include "ops/window_gradients.h"

#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/transposed.h"

namespace tw {
namespace {

/// Each phase is a kernel of its own.
constexpr int64_t kMostPhases = 8;

/// The pixels that are `phase` modulo the stride meet every stride-th tap, and no other. With a
/// stride of 2, a padding of 1 and three taps:
///
///   dx[2 i] = w1 dy[i]          dx[2 i + 1] = w2 dy[i] + w0 dy[i + 1]
///
/// Null if no tap reaches them.
Buffer phase_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& weights,
                      const Window& window, int64_t groups, const Exprs& space,
                      const Exprs& phase) {
  Exprs kernel;
  Exprs last_taps;
  Exprs before = {0, 0};
  Exprs after = {0, 0};
  for (size_t dim = 0; dim < space.size(); ++dim) {
    const int64_t stride = window.strides[dim];
    const Expr shifted = phase[dim] + window.before[dim];
    const Expr taps = ceil_div(window.kernel[dim] - shifted % stride, stride);
    if (taps.as_int() <= 0) return {};
    kernel.push_back(taps);
    last_taps.push_back(shifted % stride + (taps - 1) * stride);
    before.push_back(taps - 1 - shifted / stride);
    after.push_back(
        graph.simplify(ceil_div(space[dim], stride) + shifted / stride - gradient->shape[dim + 2]));
  }
  const Expr depth = graph.simplify(weights->shape[0] / groups);
  const Expr& width = weights->shape[1];
  const Buffer filters =
      graph.compute(concat({width * groups, depth}, kernel), [&](const Exprs& at) {
        Exprs source =
            groups == 1 ? Exprs{at[1], at[0]} : Exprs{at[0] / width * depth + at[1], at[0] % width};
        for (size_t dim = 0; dim < space.size(); ++dim)
          source.push_back(last_taps[dim] - at[dim + 2] * window.strides[dim]);
        return weights[source];
      });
  return convolve(graph, pad(graph, gradient, before, after, make_const(gradient->type, 0)),
                  filters, Window::dense(kernel), groups);
}

/// A small filter has too few results for the threads, and each of its tiles would stream all the
/// images through the caches. So it is summed over bands of this many lines first. Null if the sums
/// of a band would not be much smaller than its pixels.
Expr lines_in_band(const Exprs& space, const Expr& filter_size, const Expr& channels) {
  constexpr int64_t kPixelsInBand = 768;
  const int64_t height = space[0].as_int().value_or(0);
  const int64_t width = product(slice(space, 1)).as_int().value_or(0);
  int64_t lines = std::min(height, ceil_div(kPixelsInBand, std::max<int64_t>(width, 1)));
  while (lines > 0 && height % lines != 0) ++lines;
  const int64_t pixels = lines * width > 0 ? lines * width : kPixelsInBand;
  if (filter_size.as_int().value_or(INT64_MAX) > pixels * channels.as_int().value_or(0) / 4)
    return {};
  return lines * width > 0 ? lines : space[0];
}

/// For each element of the input, the sum of `share` over the windows that cover it.
Buffer sum_covering_windows(GraphBuilder& graph, const Exprs& pooled, const Window& window,
                            const Exprs& space,
                            const std::function<Expr(const Exprs& at, const Exprs& owner)>& share) {
  const auto span = [&](size_t dim) {
    return (window.kernel[dim] - 1) * window.dilations[dim] + 1;
  };
  const Exprs most = map(axis_range(0, space.size()),
                         [&](size_t dim) { return ceil_div(span(dim), window.strides[dim]); });
  return graph.reduce(
      concat(slice(pooled, 0, 2), space), Reducer::Sum, most,
      [&](const Exprs& at, const Exprs& step) {
        Exprs owner = slice(at, 0, 2);
        Expr covers = true;
        for (size_t dim = 0; dim < space.size(); ++dim) {
          const Expr padded = at[dim + 2] + window.before[dim];
          owner.push_back(padded / window.strides[dim] - (most[dim] - 1) + step[dim]);
          const Expr tap = padded - owner.back() * window.strides[dim];
          covers = covers & le(0, owner.back()) & lt(owner.back(), pooled[dim + 2]) &
                   lt(tap, span(dim)) & eq(tap % window.dilations[dim], 0);
        }
        return select(covers, share(at, owner), 0);
      });
}

}  // namespace

Buffer image_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& weights,
                      const Window& window, int64_t groups, const Exprs& space) {
  const Exprs strides(window.strides.begin(), window.strides.end());
  const int64_t count = product(strides).as_int().value();
  if (count > kMostPhases || std::ranges::max(window.dilations) > 1 || !static_dims(window.kernel))
    return convolve_by_phases(graph, gradient, weights, {}, window, groups,
                              {window.before.begin(), window.before.end()}, space);
  std::vector<Buffer> phases;
  for (int64_t phase = 0; phase < count; ++phase)
    phases.push_back(phase_gradient(graph, gradient, weights, window, groups, space,
                                    unflatten_index(phase, strides)));
  if (count == 1) return phases[0];
  return graph.compute(
      concat({gradient->shape[0], weights->shape[1] * groups}, space), [&](const Exprs& at) {
        Exprs own = at;
        Exprs rests;
        for (size_t dim = 0; dim < space.size(); ++dim) {
          own[dim + 2] = at[dim + 2] / strides[dim];
          rests.push_back(at[dim + 2] % strides[dim]);
        }
        Expr value = make_const(gradient->type, 0);
        for (int64_t phase = 0; phase < count; ++phase) {
          if (phases[phase])
            value = select(eq(flatten_index(rests, strides), phase), phases[phase][own], value);
        }
        return value;
      });
}

Buffer filter_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& x,
                       const Window& window, int64_t groups) {
  const size_t count = window.kernel.size();
  const Exprs border = concat({0, 0}, Exprs(window.before.begin(), window.before.end()));
  const Buffer padded = pad(graph, x, border, border, make_const(x->type, 0));
  const Expr& outputs = gradient->shape[1];
  const Expr depth = graph.simplify(x->shape[1] / groups);
  const Expr group_size = graph.simplify(outputs / groups);
  const auto term = [&](const Exprs& at, const Exprs& pixel) {
    Exprs source = {pixel[0], (groups == 1 ? 0 : at[0] / group_size * depth) + at[1]};
    for (size_t dim = 0; dim < count; ++dim)
      source.push_back(pixel[dim + 1] * window.strides[dim] + at[dim + 2] * window.dilations[dim]);
    return padded[source] * gradient[insert_at(pixel, 1, at[0])];
  };
  const Exprs shape = concat({outputs, depth}, window.kernel);
  const Exprs space = slice(gradient->shape, 2);
  const Expr lines = lines_in_band(space, product(shape), x->shape[1] + outputs);
  if (!lines) return graph.reduce(shape, Reducer::Sum, drop(gradient->shape, {1}), term);
  const Exprs bands = {x->shape[0], lines == space[0] ? 1 : space[0] / lines};
  const Buffer parts = graph.reduce(
      concat(bands, shape), Reducer::Sum, with_items(space, {0}, {lines}),
      [&](const Exprs& at, const Exprs& step) {
        return term(slice(at, 2), concat({at[0], at[1] * lines + step[0]}, slice(step, 1)));
      });
  return reduce(graph, parts, Reducer::Sum, {0, 1}, false);
}

Buffer max_pool_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& places,
                         const Window& window, const Exprs& space) {
  const DType type = product(space).as_int().value_or(INT64_MAX) < INT32_MAX ? kInt32 : kIndex;
  const Buffer narrow = convert(graph, places, type);
  return sum_covering_windows(
      graph, gradient->shape, window, space, [&](const Exprs& at, const Exprs& owner) {
        return select(eq(narrow[owner], cast(type, flatten_index(slice(at, 2), space))),
                      gradient[owner], 0);
      });
}

Buffer average_pool_gradient(GraphBuilder& graph, const Buffer& gradient, const Window& window,
                             const Divisor& divisor, const Exprs& space) {
  const ElementRule count = divisor.over(graph, space, window);
  const Buffer shares = graph.compute(gradient->shape, [&](const Exprs& at) {
    return gradient[at] / cast(gradient->type, count(slice(at, 2)));
  });
  return sum_covering_windows(graph, gradient->shape, window, space,
                              [&](const Exprs&, const Exprs& owner) { return shares[owner]; });
}

}  // namespace tw

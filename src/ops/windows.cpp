#include "ops/windows.h"

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

constexpr int64_t kLargestStep = INT32_MAX;
constexpr int64_t kSmallestGroup = 4;

/// A window laid over one input.
struct WindowSweep {
  Exprs before;
  Exprs after;
  /// What the last window reaches past `after`.
  Exprs overhang;
  Exprs positions;
};

WindowSweep sweep_over(GraphBuilder& graph, const Exprs& space, const Window& window) {
  validate(window, space.size());
  WindowSweep sweep;
  for (size_t dim = 0; dim < window.kernel.size(); ++dim) {
    const Expr& size = space[dim];
    const int64_t stride = window.strides[dim];
    graph.require(lt(0, window.kernel[dim]), "the kernel has an extent of {}",
                  {window.kernel[dim]});
    const Expr span = (window.kernel[dim] - 1) * window.dilations[dim] + 1;
    Expr before = window.before[dim];
    Expr after = window.after[dim];
    Expr positions = ceil_div(size, stride);
    if (window.padding == Padding::Explicit) {
      const Expr room = size + before + after - span;
      graph.require(le(window.ceil_mode ? 1 - stride : 0, room),
                    "a window of {} does not fit in a padded extent of {}",
                    {span, size + before + after});
      positions = window.ceil_mode
                      ? minimum(ceil_div(room, stride) + 1, ceil_div(size + before, stride))
                      : room / stride + 1;
    } else {
      const Expr total = maximum((positions - 1) * stride + span - size, 0);
      before = window.padding == Padding::SameUpper ? total / 2 : total - total / 2;
      after = total - before;
    }
    sweep.before.push_back(graph.simplify(before));
    sweep.after.push_back(graph.simplify(after));
    sweep.overhang.push_back(window.ceil_mode ? stride - 1 : 0);
    sweep.positions.push_back(graph.simplify(positions));
  }
  return sweep;
}

WindowSweep sweep_over(GraphBuilder& graph, const Buffer& x, const Window& window) {
  require_rank(x, 3, SIZE_MAX, "the input");
  return sweep_over(graph, slice(x->shape, 2), window);
}

Buffer pad_for(GraphBuilder& graph, const Buffer& x, const WindowSweep& sweep, const Expr& fill) {
  Exprs after = {0, 0};
  for (size_t dim = 0; dim < sweep.after.size(); ++dim)
    after.push_back(sweep.after[dim] + sweep.overhang[dim]);
  return pad(graph, x, concat({0, 0}, sweep.before), after, fill);
}

/// The spatial indices, in the padded input, of one tap of the window at the output element `at`.
Exprs tap_index(const Window& window, const Exprs& at, const Exprs& tap) {
  Exprs indices;
  for (size_t dim = 0; dim < window.kernel.size(); ++dim)
    indices.push_back(at[dim + 2] * window.strides[dim] + tap[dim] * window.dilations[dim]);
  return indices;
}

Buffer pool(GraphBuilder& graph, const Buffer& x, const Window& window, const WindowSweep& sweep,
            Reducer reducer) {
  const Buffer padded = pad_for(graph, x, sweep, identity(reducer, x->type));
  return graph.reduce(concat(slice(x->shape, 0, 2), sweep.positions), reducer, window.kernel,
                      [&](const Exprs& at, const Exprs& tap) {
                        return padded[concat(slice(at, 0, 2), tap_index(window, at, tap))];
                      });
}

/// Whether most taps of most windows may fall into the padding, as with the large dilations of a
/// segmentation head, and each has so many channels that a pass over its results costs nothing.
bool is_mostly_padding(const Buffer& weights, const Window& window, const WindowSweep& sweep) {
  constexpr int64_t kWidePadding = 6;
  constexpr int64_t kManyChannels = 128;
  for (size_t dim = 0; dim < window.kernel.size(); ++dim) {
    if (window.strides[dim] != 1 || window.dilations[dim] < kWidePadding ||
        sweep.before[dim].as_int() != window.dilations[dim] || window.kernel[dim].as_int() != 3 ||
        sweep.after[dim] != sweep.before[dim])
      return false;
  }
  return window.kernel.size() == 2 && weights->shape[1].as_int() >= kManyChannels;
}

/// One matrix product for each tap, over just the pixels that it reaches. The padding adds nothing.
Buffer convolve_tap_by_tap(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                           const Window& window, const WindowSweep& sweep) {
  const Exprs channels = {x->shape[0], weights->shape[0]};
  std::vector<Buffer> parts;
  for (int64_t position = 0; position < product(window.kernel).as_int(); ++position) {
    const Exprs tap = unflatten_index(position, window.kernel);
    Exprs first;
    Exprs counts;
    Exprs before = {0, 0};
    Exprs after = {0, 0};
    for (size_t dim = 0; dim < tap.size(); ++dim) {
      const Expr shift = tap[dim] * window.dilations[dim] - sweep.before[dim];
      first.push_back(maximum(shift, 0));
      before.push_back(maximum(-shift, 0));
      counts.push_back(graph.as_size(
          maximum(minimum(sweep.positions[dim], x->shape[dim + 2] - shift) - before.back(), 0)));
      after.push_back(graph.simplify(sweep.positions[dim] - before.back() - counts.back()));
    }
    if (contains(counts, 0)) continue;
    const Buffer part = graph.reduce(concat(channels, counts), Reducer::Sum, {x->shape[1]},
                                     [&](const Exprs& at, const Exprs& c) {
                                       Exprs source = {at[0], c[0]};
                                       for (size_t dim = 0; dim < tap.size(); ++dim)
                                         source.push_back(at[dim + 2] + first[dim]);
                                       return x[source] * weights[concat({at[1], c[0]}, tap)];
                                     });
    parts.push_back(pad(graph, part, before, after, make_const(x->type, 0)));
  }
  return sum_of_all(graph, parts);
}

}  // namespace

Window Window::dense(Exprs kernel) {
  const Dims ones(kernel.size(), 1);
  const Dims zeros(kernel.size(), 0);
  return {std::move(kernel), ones, ones, zeros, zeros};
}

void validate(const Window& window, size_t count) {
  for (const auto& [name, list, least] :
       {std::tuple("strides", &window.strides, 1), std::tuple("dilations", &window.dilations, 1),
        std::tuple("pads", &window.before, 0), std::tuple("pads", &window.after, 0)}) {
    if (list->size() != count) fail("the {} must cover {} spatial dimensions", name, count);
    for (const int64_t value : *list) {
      if (value < least || value > kLargestStep)
        fail("the {} must be from {} to {}, but one is {}", name, least, kLargestStep, value);
    }
  }
  if (window.kernel.size() != count)
    fail("the kernel has {} dimensions, but the input has {} spatial ones", window.kernel.size(),
         count);
}

Exprs window_positions(GraphBuilder& graph, const Exprs& space, const Window& window) {
  return sweep_over(graph, space, window).positions;
}

Buffer convolve(GraphBuilder& graph, const Buffer& x, const Buffer& weights, const Window& window,
                int64_t groups, const Buffer& bias) {
  require_same_type({x, weights});
  require_rank(weights, x.rank(), x.rank(), "the weights");
  const WindowSweep sweep = sweep_over(graph, x, window);
  if (groups < 1 || groups > kLargestStep)
    fail("the number of groups must be positive, but is {}", groups);
  const Expr& outputs = weights->shape[0];
  const Expr& depth = weights->shape[1];
  graph.require(eq(outputs % groups, 0), "{} output channels do not divide into {} groups",
                {outputs, groups});
  graph.require(eq(x->shape[1], depth * groups),
                "the input has {} channels, but the weights take {}",
                {x->shape[1], depth * groups});
  const DType wide = accumulator_type(x->type);
  const Buffer image = convert(graph, x, wide);
  const Buffer filters = convert(graph, weights, wide);
  const auto finish = [&](const Buffer& total) {
    return convert(graph, bias ? along_axis(graph, Op::Add, total, bias, 1) : total, x->type);
  };
  if (groups == 1 && is_mostly_padding(filters, window, sweep))
    return finish(convolve_tap_by_tap(graph, image, filters, window, sweep));
  const Expr group_size = graph.simplify(outputs / groups);
  const auto channel = [&](const Expr& output, const Expr& term) {
    return (groups == 1 ? 0 : output / group_size * depth) + term;
  };
  // A group that cannot fill half a vector gets a copy of its inputs for each of its outputs. The
  // sum is then that of a depthwise convolution, whose vectors run across the groups.
  const bool is_spread = groups > 1 &&
                         group_size.as_int().value_or(kSmallestGroup) < kSmallestGroup &&
                         (group_size * depth).as_int() > 1;
  const Buffer spread =
      !is_spread
          ? image
          : graph.compute(with_items(x->shape, {1}, {depth * outputs}), [&](const Exprs& at) {
              return image[with_items(at, {1}, {channel(at[1] % outputs, at[1] / outputs)})];
            });
  const Buffer padded = pad_for(graph, spread, sweep, make_const(wide, 0));
  // Channels are the innermost part of the sum, as they are of the layout that will be chosen.
  const Buffer total = graph.reduce(
      concat({x->shape[0], outputs}, sweep.positions), Reducer::Sum, concat(window.kernel, {depth}),
      [&](const Exprs& at, const Exprs& step) {
        const Expr source = is_spread ? step.back() * outputs + at[1] : channel(at[1], step.back());
        return padded[concat({at[0], source}, tap_index(window, at, step))] *
               filters[concat({at[1], step.back()}, slice(step, 0, step.size() - 1))];
      });
  return finish(total);
}

Buffer max_pool(GraphBuilder& graph, const Buffer& x, const Window& window) {
  return pool(graph, x, window, sweep_over(graph, x, window), Reducer::Max);
}

Buffer peak_places(GraphBuilder& graph, const Buffer& x, const Buffer& peaks,
                   const Window& window) {
  const WindowSweep sweep = sweep_over(graph, x, window);
  const Exprs space = slice(x->shape, 2);
  // A vector holds twice as many of these.
  const DType type = product(space).as_int().value_or(INT64_MAX) < INT32_MAX ? kInt32 : kIndex;
  const Expr none = cast(type, product(space));
  const Buffer places = graph.reduce(
      peaks->shape, Reducer::Min, window.kernel, [&](const Exprs& at, const Exprs& tap) {
        Exprs source = slice(at, 0, 2);
        Expr inside = true;
        for (const Expr& padded : tap_index(window, at, tap)) {
          const size_t dim = source.size();
          source.push_back(padded - sweep.before[dim - 2]);
          inside = inside & le(0, source[dim]) & lt(source[dim], x->shape[dim]);
        }
        const Expr is_peak = eq(x[source], peaks[at]) | ne(x[source], x[source]);
        return select(inside,
                      select(is_peak, cast(type, flatten_index(slice(source, 2), space)), none),
                      none);
      });
  return convert(graph, places, kIndex);
}

Buffer peak_positions(GraphBuilder& graph, const Buffer& x, const Buffer& peaks,
                      const Window& window) {
  const Buffer places = peak_places(graph, x, peaks, window);
  return graph.compute(peaks->shape, [&](const Exprs& at) {
    return x.offset(with_items(Exprs(at.size(), 0), {0, 1}, at)) + places[at];
  });
}

Buffer column_major_positions(GraphBuilder& graph, const Buffer& positions, const Exprs& shape) {
  Axes order = axis_range(0, shape.size());
  std::reverse(order.begin() + 2, order.end());
  return elementwise(graph, {positions}, [&](const Exprs& v) {
    return flatten_index(take(unflatten_index(v[0], shape), order), take(shape, order));
  });
}

Buffer norm_pool(GraphBuilder& graph, const Buffer& x, const Window& window, int64_t p) {
  require_floats(x);
  if (p < 1) fail("'p' must be positive, but is {}", p);
  const Buffer powers = elementwise(graph, {x}, [&](const Exprs& v) {
    return magnitude_power(cast(accumulator_type(x->type), v[0]), p);
  });
  const Buffer total = pool(graph, powers, window, sweep_over(graph, x, window), Reducer::Sum);
  return elementwise(graph, {total}, [&](const Exprs& v) { return cast(x->type, root(v[0], p)); });
}

ElementRule Divisor::over(GraphBuilder& graph, const Exprs& space, const Window& window) const {
  return [=, *this, sweep = sweep_over(graph, space, window)](const Exprs& at) {
    Expr count = 1;
    for (size_t dim = 0; dim < window.kernel.size(); ++dim) {
      // The taps that land from `low` up to `high` in the padded input.
      const Expr end = sweep.before[dim] + space[dim];
      const Expr low = counts_padding ? 0 : sweep.before[dim];
      const Expr high = counts_padding ? end + sweep.after[dim] : end;
      const auto taps_before = [&](const Expr& edge) {
        return maximum(
            minimum(ceil_div(edge - at[dim] * window.strides[dim], window.dilations[dim]),
                    window.kernel[dim]),
            0);
      };
      count = count * (taps_before(high) - taps_before(low));
    }
    return fixed ? fixed : count;
  };
}

Buffer average_pool(GraphBuilder& graph, const Buffer& x, const Window& window,
                    const Divisor& divisor) {
  require_floats(x);
  const WindowSweep sweep = sweep_over(graph, x, window);
  const Buffer total =
      pool(graph, convert(graph, x, accumulator_type(x->type)), window, sweep, Reducer::Sum);
  const ElementRule count = divisor.over(graph, slice(x->shape, 2), window);
  return graph.compute(total->shape, [&](const Exprs& at) {
    return cast(x->type, total[at] / cast(total->type, count(slice(at, 2))));
  });
}

}  // namespace tw

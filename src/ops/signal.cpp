#include "ops/signal.h"

#include "ir/formulas.h"
#include "ir/printer.h"
#include "ops/creation.h"
#include "ops/fourier.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Where the windows' energy is below this, nothing of a sample is left to recover.
constexpr double kLeastEnergy = 1e-11;

/// Up to this length, frames are transformed in float64. With so few terms, float32 often cancels
/// a weak bin to exactly zero, and a vocoder that divides to get its phase then makes NaN.
constexpr int64_t kShortFrame = 64;

DType working_type(const Buffer& x) {
  require_floats(x);
  return accumulator_type(x->type);
}

bool is_complex(const Buffer& x) {
  const int64_t parts = x->shape.back().as_int().value_or(0);
  if (parts != 1 && parts != 2) {
    fail("the input's last extent must be 1 (real) or 2 (complex), but its shape is {}",
         format_shape(x->shape));
  }
  return parts == 2;
}

Complex element_of(const Buffer& x, const Exprs& at) {
  const DType type = working_type(x);
  return {cast(type, x[concat(at, {0})]),
          is_complex(x) ? cast(type, x[concat(at, {1})]) : make_const(type, 0)};
}

RowParts spectra(GraphBuilder& graph, const Transform& transform, const Rows& rows,
                 const Buffer& source, bool one_sided) {
  if (!one_sided) return fourier(graph, transform, rows, false);
  if (is_complex(source)) fail("a one-sided transform needs a real input");
  return real_fourier(graph, transform,
                      [&](const Expr& row, const Expr& at) { return rows(row, at).re; });
}

/// Checks the framing, and gives the window at the length of a frame.
Buffer whole_window(GraphBuilder& graph, const Framing& framing, DType type) {
  graph.require(le(1, framing.length), "the frame length must be positive, but is {}",
                {framing.length});
  graph.require(le(1, framing.step), "the frame step must be positive, but is {}", {framing.step});
  if (!framing.window) return full(graph, {framing.length}, make_const(type, 1));
  require_rank(framing.window, 1, 1, "the window");
  const Expr& given = framing.window->shape[0];
  graph.require(le(given, framing.length), "the window has {} samples, but a frame only {}",
                {given, framing.length});
  const Expr spare = graph.simplify(framing.length - given);
  return pad(graph, convert(graph, framing.window, type), {spare / 2}, {spare - spare / 2},
             make_const(type, 0));
}

/// Adds up frames that start `step` apart. The result is (batch, steps, step).
Buffer overlap_add(GraphBuilder& graph, const Expr& batch, const Expr& frames,
                   const Framing& framing, const TermRule& sample) {
  const Expr overlap = graph.simplify(ceil_div(framing.length, framing.step));
  return graph.reduce({batch, frames + overlap - 1, framing.step}, Reducer::Sum, {overlap},
                      [&](const Exprs& at, const Exprs& back) {
                        const Expr frame = at[1] - back[0];
                        const Expr position = back[0] * framing.step + at[2];
                        const Expr value = sample({at[0], frame}, {position});
                        const Expr zero = make_const(value.type(), 0);
                        return select(le(0, frame) & lt(frame, frames),
                                      select(lt(position, framing.length), value, zero), zero);
                      });
}

}  // namespace

Buffer dft(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& length, bool inverse,
           bool one_sided) {
  graph.require(le(1, length), "the length of the transform must be positive, but is {}", {length});
  const Axes signal_axes = {axis, x.rank() - 1};
  const Exprs others = drop(x->shape, signal_axes);
  const Transform transform{working_type(x), product(others), graph.simplify(length)};
  const Rows rows = [&](const Expr& row, const Expr& position) {
    Exprs at = unflatten_index(row, others);
    at.insert(at.begin() + static_cast<std::ptrdiff_t>(axis), position);
    const Expr zero = make_const(transform.type, 0);
    return select(lt(position, x->shape[axis]), element_of(x, at), Complex{zero, zero});
  };
  RowParts y;
  if (inverse && one_sided) {
    y = [real = inverse_real_fourier(graph, transform, rows)](
            const Expr& row, const Expr& position, const Expr&) { return real(row, position); };
  } else {
    y = inverse ? fourier(graph, transform, rows, true)
                : spectra(graph, transform, rows, x, one_sided);
  }
  const Exprs extents = {one_sided && !inverse ? length / 2 + 1 : length,
                         one_sided && inverse ? 1 : 2};
  return graph.compute(with_items(x->shape, signal_axes, extents), [&](const Exprs& at) {
    const Expr value = y(flatten_index(drop(at, signal_axes), others), at[axis], at.back());
    return cast(x->type, inverse ? value / cast(transform.type, length) : value);
  });
}

Buffer stft(GraphBuilder& graph, const Buffer& signal, const Framing& framing) {
  require_rank(signal, 3, 3, "the signal");
  const bool is_short = framing.length.as_int().value_or(INT64_MAX) <= kShortFrame;
  const DType type = is_short ? kFloat64 : working_type(signal);
  const Buffer window = whole_window(graph, framing, type);
  graph.require(le(framing.length, signal->shape[1]),
                "the signal has {} samples, which is less than one frame of {}",
                {signal->shape[1], framing.length});
  const Exprs frames = {signal->shape[0],
                        graph.simplify((signal->shape[1] - framing.length) / framing.step + 1)};
  const Rows rows = [&](const Expr& row, const Expr& position) {
    const Exprs at = unflatten_index(row, frames);
    const Complex sample = element_of(signal, {at[0], at[1] * framing.step + position});
    return Complex{cast(type, sample.re), cast(type, sample.im)} * window[{position}];
  };
  const RowParts y =
      spectra(graph, {type, product(frames), framing.length}, rows, signal, framing.one_sided);
  const Expr bins = framing.one_sided ? framing.length / 2 + 1 : framing.length;
  return graph.compute(concat(frames, {bins, 2}), [&](const Exprs& at) {
    return cast(signal->type, y(flatten_index(slice(at, 0, 2), frames), at[2], at[3]));
  });
}

Buffer inverse_stft(GraphBuilder& graph, const Buffer& spectrum, const Framing& framing,
                    bool centred, Expr samples) {
  require_rank(spectrum, 4, 4, "the spectrum");
  const DType type = working_type(spectrum);
  const Buffer window = whole_window(graph, framing, type);
  const Expr& length = framing.length;
  const Expr bins = framing.one_sided ? length / 2 + 1 : length;
  graph.require(eq(spectrum->shape[2], bins), "frames of {} samples have {} bins, but there are {}",
                {length, bins, spectrum->shape[2]});
  const Exprs frames = slice(spectrum->shape, 0, 2);
  graph.require(le(1, frames[1]), "the spectrum has no frames");
  const Expr first = centred ? length / 2 : 0;
  const Expr covered = length + (frames[1] - 1) * framing.step;
  if (!samples) samples = covered - first * 2;
  graph.require(le(0, samples), "the length of the signal is {}", {samples});

  const RealRows pieces = inverse_real_fourier(
      graph, {type, product(frames), length}, [&](const Expr& row, const Expr& bin) {
        return element_of(spectrum, concat(unflatten_index(row, frames), {bin}));
      });
  const Buffer sum =
      overlap_add(graph, frames[0], frames[1], framing, [&](const Exprs& frame, const Exprs& at) {
        return pieces(flatten_index(frame, frames), at[0]) * window[at];
      });
  const Buffer energy =
      overlap_add(graph, 1, frames[1], framing,
                  [&](const Exprs&, const Exprs& at) { return window[at] * window[at]; });
  return graph.compute({frames[0], samples}, [&](const Exprs& at) {
    const Expr position = at[1] + first;
    const Exprs place = {position / framing.step, position % framing.step};
    const Expr weight = energy[concat({0}, place)];
    const Expr zero = make_const(type, 0);
    const Expr value = sum[concat({at[0]}, place)] / (weight * cast(type, length));
    return cast(spectrum->type, select(graph.simplify(lt(position, covered)),
                                       select(lt(weight, kLeastEnergy), zero, value), zero));
  });
}

Buffer cosine_window(GraphBuilder& graph, DType type, const Expr& size,
                     const std::vector<double>& weights, bool is_periodic) {
  const Expr period = is_periodic ? size : size - 1;
  return graph.compute({size}, [&](const Exprs& at) {
    Expr sum = weights[0];
    for (size_t k = 1; k < weights.size(); ++k)
      sum = sum + unit_root(kFloat64, at[0] * k, period).re * weights[k];
    return cast(type, sum);
  });
}

Buffer mel_filters(GraphBuilder& graph, DType type, const MelBands& bands) {
  const auto real = [](const Expr& value) { return cast(kFloat64, value); };
  const Expr rate = real(bands.sample_rate);
  const Expr lowest = real(bands.lowest);
  const Expr highest = real(bands.highest);
  graph.require(le(0.0, lowest) & le(lowest, highest) & le(highest * 2.0, rate) & lt(0.0, rate),
                "the edges must be in order, from 0 to half the sample rate");
  // The mel scale is this up to a factor, which cancels.
  const auto pitch = [](const Expr& hertz) { return logarithm(hertz / 700.0 + 1.0); };
  const Buffer corners = graph.compute({bands.count + 2}, [&](const Exprs& at) {
    const Expr rise = (pitch(highest) - pitch(lowest)) / real(bands.count + 2) * real(at[0]);
    const Expr hertz = (lowest + 700.0) * exponential(rise) - 700.0;
    return round_down(real(bands.length + 1) * hertz / rate);
  });
  return graph.compute({bands.length / 2 + 1, bands.count}, [&](const Exprs& at) {
    const Expr bin = real(at[0]);
    const Expr peak = corners[{at[1] + 1}];
    const Expr foot = select(lt(bin, peak), corners[{at[1]}], corners[{at[1] + 2}]);
    const Expr slope = select(eq(foot, peak), 0.0, maximum((bin - foot) / (peak - foot), 0.0));
    return cast(type, select(eq(bin, peak), 1.0, slope));
  });
}

}  // namespace tw

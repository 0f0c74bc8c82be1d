#pragma once

// Spectra of signals. A complex tensor has a last dimension of 2, and a real one of 1.

#include "graph/builder.h"

namespace tw {

/// `x` is cut or padded with zeros to `length` along `axis`. A one-sided transform gives half the
/// bins of a real signal, and its inverse takes them.
Buffer dft(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& length, bool inverse,
           bool one_sided);

struct Framing {
  Expr length;
  Expr step;
  /// Absent for a rectangular one. One that is shorter than a frame lies in its middle.
  Buffer window;
  bool one_sided = true;
};

/// From (batch, samples, 1 or 2) to (batch, frames, bins, 2).
Buffer stft(GraphBuilder& graph, const Buffer& signal, const Framing& framing);

/// From (batch, frames, bins, 2) to (batch, samples). If `centred`, the signal had been padded by
/// half a frame on both sides. `samples` may be null, for all that the frames cover.
Buffer inverse_stft(GraphBuilder& graph, const Buffer& spectrum, const Framing& framing,
                    bool centred, Expr samples);

/// The sum over k of `weights[k] cos(2 pi k n / period)`. The period is `size` if the window is
/// periodic, and one less if it is symmetric.
Buffer cosine_window(GraphBuilder& graph, DType type, const Expr& size,
                     const std::vector<double>& weights, bool is_periodic);

struct MelBands {
  Expr count;
  /// That of the transform whose bins are weighed.
  Expr length;
  /// These three are in hertz, and may have any type.
  Expr sample_rate;
  Expr lowest;
  Expr highest;
};
/// Triangular filters, evenly spaced on the mel scale, whose corners lie on whole bins. The result
/// is (length / 2 + 1, count).
Buffer mel_filters(GraphBuilder& graph, DType type, const MelBands& bands);

}  // namespace tw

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

}  // namespace tw

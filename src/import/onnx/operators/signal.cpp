// Fourier transforms, windows and the mel filter bank.

#include "ops/signal.h"

#include "import/onnx/operator.h"
#include "ops/movement.h"

namespace tw::onnx {
namespace {

/// The one integer of an input, or null if the input is absent.
Expr size_at(NodeView& node, size_t position) {
  if (!node.has_input(position)) return {};
  const Exprs sizes = node.graph.read_sizes(node.input(position));
  if (sizes.size() != 1) fail("input {} must have one element, but has {}", position, sizes.size());
  return sizes[0];
}

Expr required_size_at(NodeView& node, size_t position) {
  Expr size = size_at(node, position);
  if (!size) fail("input {} is missing", position);
  node.graph.require(le(0, size), fmt::format("input {} is {{}}, which is negative", position),
                     {size});
  return size;
}

DType output_type(NodeView& node) { return element_type(node.integer("output_datatype", 1)); }

Outputs fourier_transform(NodeView& node) {
  const Buffer& x = node.input(0);
  require_rank(x, 2, SIZE_MAX, "the input");
  const Dims axes = node.opset < 20 ? Dims{node.integer("axis", 1)}
                                    : node.constants("axis", 2).value_or(Dims{-2});
  if (axes.size() != 1) fail("'axis' must have one element, but has {}", axes.size());
  const size_t axis = resolve_axis(axes[0], x.rank());
  if (axis + 1 == x.rank()) fail("'axis' cannot be the last one, which holds the complex parts");
  const bool inverse = node.integer("inverse", 0) != 0;
  const bool one_sided = node.integer("onesided", 0) != 0;
  Expr length = size_at(node, 1);
  if (!length) length = inverse && one_sided ? (x->shape[axis] - 1) * 2 : x->shape[axis];
  return dft(node.graph, x, axis, length, inverse, one_sided);
}

/// The length is null if neither it nor a window is given.
Framing framing_of(NodeView& node) {
  Framing framing{size_at(node, 3), required_size_at(node, 1), node.optional_input(2),
                  node.integer("onesided", 1) != 0};
  if (framing.window) require_rank(framing.window, 1, 1, "the window");
  if (!framing.length && framing.window) framing.length = framing.window->shape[0];
  return framing;
}

Outputs short_time_transform(NodeView& node) {
  Buffer signal = node.input(0);
  require_rank(signal, 2, 3, "the signal");
  // PyTorch's exporters leave out the last dimension of a real signal.
  if (signal.rank() == 2) signal = reshape(node.graph, signal, concat(signal->shape, {1}));
  Framing framing = framing_of(node);
  if (!framing.length) framing.length = signal->shape[1];
  if (framing.window) {
    framing.length = node.graph.unify(framing.length, framing.window->shape[0],
                                      "the lengths of a frame and of the window");
  }
  return stft(node.graph, signal, framing);
}

Outputs inverse_short_time_transform(NodeView& node) {
  const Buffer& spectrum = node.input(0);
  require_rank(spectrum, 4, 4, "the spectrum");
  Framing framing = framing_of(node);
  if (!framing.length)
    framing.length = framing.one_sided ? (spectrum->shape[2] - 1) * 2 : spectrum->shape[2];
  return inverse_stft(node.graph, spectrum, framing, node.integer("center", 1) != 0,
                      size_at(node, 4));
}

Outputs window_with(NodeView& node, const std::vector<double>& weights) {
  return cosine_window(node.graph, output_type(node), required_size_at(node, 0), weights,
                       node.integer("periodic", 1) != 0);
}

Outputs hamming_window(NodeView& node) {
  if (node.opset < 29) return window_with(node, {25.0 / 46, -21.0 / 46});
  return window_with(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

Outputs mel_weights(NodeView& node) {
  const MelBands bands{required_size_at(node, 0), required_size_at(node, 1), node.scalar(2),
                       node.scalar(3), node.scalar(4)};
  return mel_filters(node.graph, output_type(node), bands);
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"BlackmanWindow", [](NodeView& node) { return window_with(node, {0.42, -0.5, 0.08}); }},
      {"DFT", fourier_transform},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](NodeView& node) { return window_with(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", short_time_transform},
      {"tilewright::ISTFT", inverse_short_time_transform},
  };
}

}  // namespace tw::onnx

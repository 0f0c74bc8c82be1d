// Fourier transforms, windows and the mel filter bank.

#include "ops/signal.h"

#include "import/onnx/operator.h"
#include "ops/butterflies.h"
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
  Framing framing{size_at(node, 3), required_size_at(node, 1),
                  node.has_input(2) ? node.input(2) : Buffer(), node.integer("onesided", 1) != 0};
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

/// The sum over k of `weights[k] cos(2 pi k n / period)`.
Outputs cosine_window(NodeView& node, const std::vector<double>& weights) {
  const Expr size = required_size_at(node, 0);
  const Expr period = node.integer("periodic", 1) != 0 ? size : size - 1;
  const DType type = output_type(node);
  return node.graph.compute({size}, [&](const Exprs& at) {
    Expr sum = weights[0];
    for (size_t k = 1; k < weights.size(); ++k)
      sum = sum + unit_root(kFloat64, at[0] * k, period).re * weights[k];
    return cast(type, sum);
  });
}

Outputs hamming_window(NodeView& node) {
  if (node.opset < 29) return cosine_window(node, {25.0 / 46, -21.0 / 46});
  return cosine_window(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

Outputs mel_weights(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Expr filters = required_size_at(node, 0);
  const Expr length = required_size_at(node, 1);
  const auto real = [](const Expr& value) { return cast(kFloat64, value); };
  const Expr rate = real(node.scalar(2));
  const Expr lowest = real(node.scalar(3));
  const Expr highest = real(node.scalar(4));
  graph.require(le(0.0, lowest) & le(lowest, highest) & le(highest * 2.0, rate) & lt(0.0, rate),
                "the edges must be in order, from 0 to half the sample rate");
  // The mel scale is this up to a factor, which cancels.
  const auto pitch = [](const Expr& hertz) { return make_op(Op::Log, {hertz / 700.0 + 1.0}); };
  const Buffer corners = graph.compute({filters + 2}, [&](const Exprs& at) {
    const Expr rise = (pitch(highest) - pitch(lowest)) / real(filters + 2) * real(at[0]);
    const Expr hertz = (lowest + 700.0) * make_op(Op::Exp, {rise}) - 700.0;
    return make_op(Op::Floor, {real(length + 1) * hertz / rate});
  });
  const DType type = output_type(node);
  return graph.compute({length / 2 + 1, filters}, [&](const Exprs& at) {
    const Expr bin = real(at[0]);
    const Expr peak = corners[{at[1] + 1}];
    const Expr foot = select(lt(bin, peak), corners[{at[1]}], corners[{at[1] + 2}]);
    const Expr slope = select(eq(foot, peak), 0.0, maximum((bin - foot) / (peak - foot), 0.0));
    return cast(type, select(eq(bin, peak), 1.0, slope));
  });
}

}  // namespace

OperatorTable signal_operators() {
  return {
      {"BlackmanWindow", [](NodeView& node) { return cosine_window(node, {0.42, -0.5, 0.08}); }},
      {"DFT", fourier_transform},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](NodeView& node) { return cosine_window(node, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weights},
      {"STFT", short_time_transform},
      {"tilewright::ISTFT", inverse_short_time_transform},
  };
}

}  // namespace tw::onnx

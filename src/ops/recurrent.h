#pragma once

// Recurrent layers. The inputs of all steps are projected at once, and a loop does the rest.

#include "ops/axes.h"
#include "ops/quantized/linear.h"

namespace tw {

using Activation = std::function<Expr(const Expr&)>;

enum class Cell : std::uint8_t { Plain, Gru, Lstm };

/// One direction of a layer. All tensors have one type. A GRU's gates are in the order update,
/// reset, candidate, and an LSTM's in the order input, output, forget, candidate.
struct Recurrence {
  Cell cell = Cell::Plain;
  /// (gates * hidden, input), (gates * hidden, hidden) and (2 * gates * hidden).
  Buffer input_weights;
  Buffer state_weights;
  Buffer bias;
  /// The hidden state, and an LSTM's cell state: (batch, hidden).
  std::vector<Buffer> initial;
  /// For the gates, the candidate and an LSTM's output.
  std::vector<Activation> activations;
  bool is_reversed = false;

  // The tensors below may be null.
  /// (batch). An entry's state stands still beyond its length, and its output there is zero.
  Buffer lengths;
  /// (3 * hidden)
  Buffer peepholes;
  /// If an LSTM has these, both its weights are codes with one scale or one for each row. All its
  /// inputs are then quantised at once, and its hidden state at each step.
  Quantization input_codes;
  Quantization state_codes;
  /// Bounds each gate before its activation.
  std::optional<double> clip;
  /// An LSTM forgets as much as it lets in.
  bool couples_gates = false;
  /// A GRU resets the product of the state and its weights, and not the state.
  bool resets_product = false;
};

/// Takes (time, batch, input). Gives each step's hidden state, (time, batch, hidden), and then the
/// last states.
std::vector<Buffer> recur(GraphBuilder& graph, const Buffer& x, const Recurrence& layer);

/// Puts one result of each direction side by side, along a new axis before the batch's. The batch's
/// axis may then be moved to the front.
Buffer join_directions(GraphBuilder& graph, const std::vector<Buffer>& parts, bool is_batch_first);

}  // namespace tw

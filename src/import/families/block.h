#pragma once

// What a family builds one layer with. Names of weights are given without their "blk.N.".

#include "import/families/model.h"
#include "ops/activations.h"
#include "ops/attention/gates.h"

namespace tw::families {

/// Each is (rows, heads, features).
struct AttentionInputs {
  Buffer queries;
  Buffer keys;
  Buffer values;
};

using GateActivation = Expr (*)(const Expr& gate, const Expr& value);
inline Expr swiglu(const Expr& gate, const Expr& value) { return silu(gate) * value; }
inline Expr geglu(const Expr& gate, const Expr& value) { return gelu(gate, true) * value; }

class DecoderBlock {
 public:
  DecoderBlock(Decoder& model, int64_t layer);

  bool has(const std::string& name) const { return model_.weights.has(prefix_ + name); }
  void ignore(const std::string& name) { model_.weights.ignore(prefix_ + name); }
  Buffer floats(const std::string& name, const Dims& dims) {
    return model_.weights.floats(prefix_ + name, dims);
  }
  Buffer norm(const std::string& name, const Buffer& x) { return model_.norm(prefix_ + name, x); }
  Buffer linear(const std::string& name, const Buffer& x, int64_t outputs);
  /// Layers of one input. If the file has the one called `fused`, that holds them all.
  std::vector<Buffer> linears(const LayerSizes& layers, const Buffer& x,
                              const std::string& fused = "");
  /// The features of `all`, which has those of these layers side by side.
  std::vector<Buffer> cut_apart(const Buffer& all, const LayerSizes& layers);
  /// `x` plus what a branch gave, times the file's "residual_scale".
  Buffer add(const Buffer& x, const Buffer& branch);

  /// From (rows, features) to (rows, heads, `size`).
  Buffer split_heads(const Buffer& x, int64_t size);
  AttentionInputs attention_inputs(const Buffer& x);
  /// Normalises each head of the queries and of the keys.
  AttentionInputs norm_heads(const AttentionInputs& inputs);
  AttentionInputs rotate(const AttentionInputs& inputs, const Turns& turns);
  /// With the output layer. The scale is by default the file's, or else 1 / sqrt(features).
  Buffer attend(const AttentionInputs& inputs, const PagedAttentionOptions& options = {},
                std::optional<double> scale = {});
  // The steps of that, for layers that share a cache or gate the result.
  KeyValueCache remember(const Buffer& keys, const Buffer& values);
  Buffer recall(const Buffer& queries, const KeyValueCache& cache,
                const PagedAttentionOptions& options = {});
  /// A short causal convolution of each channel, with the taps "name.weight".
  Buffer convolve(const std::string& name, const Buffer& x, int64_t taps);
  Buffer delta_rule(const GatedDeltas& inputs);

  /// `down(activation(gate(x), up(x)))`, or a mixture of those if the layer has a router.
  Buffer feed_forward(const Buffer& x, GateActivation activation = swiglu);
  // The two kinds. The names of the layers end in `suffix`, and the router reads `routed`.
  Buffer gated_layers(const Buffer& x, const std::string& suffix, int64_t hidden,
                      GateActivation activation);
  Buffer mixture(const Buffer& x, const Buffer& routed, GateActivation activation);

  const int64_t index;

 private:
  void label(const std::string& name);
  LayerSizes prefixed(LayerSizes layers) const;
  Buffer gate(const std::vector<Buffer>& gates_and_values, GateActivation activation);
  /// Returns the shares of the picked experts, and their numbers.
  std::pair<Buffer, Buffer> pick_experts(const Buffer& x, int64_t experts);
  Buffer shared_expert(const Buffer& x, int64_t hidden, GateActivation activation);

  Decoder& model_;
  GraphBuilder& graph_;
  const Settings& settings_;
  std::string prefix_;
};

std::vector<DecoderBlock> blocks_of(Decoder& model);

}  // namespace tw::families

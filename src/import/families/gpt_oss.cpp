// gpt-oss. Every other layer sees only a window, each head has a sink, and all layers have experts.

#include "import/families/families.h"

namespace tw::families {
namespace {

Expr clamped_swiglu(const Expr& gate, const Expr& value) {
  constexpr double kLimit = 7;
  constexpr double kSharpness = 1.702;
  return swish(minimum(gate, kLimit), kSharpness) *
         (minimum(maximum(value, -kLimit), kLimit) + 1.0);
}

}  // namespace

Buffer gpt_oss(Decoder& model) {
  const Turns turns = model.turns(model.rotary_options(Pairing::Halves));
  const int64_t window = model.config.count("attention.sliding_window");
  const int64_t period = model.config.count("attention.sliding_window_pattern", 2);
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const PagedAttentionOptions options{
        .window = (block.index + 1) % period != 0 ? window : 0,
        .sinks = block.floats("attn_sinks.weight", {model.settings.heads})};
    const AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    x = block.add(x, block.attend(block.rotate(inputs, turns), options));
    x = block.add(x, block.feed_forward(block.norm("post_attention_norm", x), clamped_swiglu));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

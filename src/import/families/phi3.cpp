// Phi-3 and Phi-4. Their files fuse the layers of one input, and RoPE may turn only part of a head.

#include "import/families/families.h"

namespace tw::families {

Buffer phi3(Decoder& model) {
  const Turns turns = model.turns(model.rotary_options(Pairing::Halves));
  const int64_t window = model.config.integer("attention.sliding_window", 0);
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    x = block.add(x, block.attend(block.rotate(inputs, turns), {.window = window}));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

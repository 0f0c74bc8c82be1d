// Llama, and the many models that have its layers: Mistral, Mixtral, SmolLM and so on.

#include "import/families/families.h"

namespace tw::families {

Buffer llama(Decoder& model) {
  const Turns turns = model.turns(model.rotary_options(Pairing::Neighbours));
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

// Granite, with or without experts. Its keys scale the embedding, attention, each branch and the
// logits, and it can go without RoPE.

#include "import/families/families.h"

namespace tw::families {

Buffer granite(Decoder& model) {
  const bool rotates = model.config.integer("rope.scaling.finetuned", 1) != 0;
  const Turns turns = model.turns(model.rotary_options(Pairing::Neighbours));
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    x = block.add(x, block.attend(rotates ? block.rotate(inputs, turns) : inputs));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

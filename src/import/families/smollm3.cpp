// SmolLM3: Llama, but each fourth layer goes without RoPE.

#include "import/families/families.h"

namespace tw::families {

Buffer smollm3(Decoder& model) {
  constexpr int64_t kPeriod = 4;
  const Turns turns = model.turns(model.rotary_options(Pairing::Neighbours));
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    const bool rotates = (block.index + 1) % kPeriod != 0;
    x = block.add(x, block.attend(rotates ? block.rotate(inputs, turns) : inputs));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

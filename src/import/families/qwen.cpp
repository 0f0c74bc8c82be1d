// Qwen 2 and 3. The second normalises each head, and may have experts. Qwen3-VL adds further
// features of a picture after its first layers.

#include "import/families/families.h"

namespace tw::families {

Buffer qwen(Decoder& model) {
  const Turns turns = model.turns(model.rotary_options(Pairing::Halves));
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    if (model.settings.architecture != "qwen2") inputs = block.norm_heads(inputs);
    x = block.add(x, block.attend(block.rotate(inputs, turns)));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
    x = model.add_features(x, block.index + 1);
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace tw::families

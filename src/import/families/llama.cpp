// Llama, and the many models that have its layers: Mistral, Mixtral, SmolLM and so on.
// Phi-3 and Phi-4 have them too, but their files pair features differently for RoPE.

#include "import/families/families.h"

namespace tw::families {
namespace {

Buffer llama_layers(Decoder& model, Pairing pairing) {
  const Turns turns = model.turns(model.rotary_options(pairing));
  const int64_t window = model.config.integer("attention.sliding_window", 0);
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const AttentionInputs inputs = block.attention_inputs(block.norm("attn_norm", x));
    x = block.add(x, block.attend(block.rotate(inputs, turns), {.window = window}));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("output_norm", x));
}

}  // namespace

Buffer llama(Decoder& model) { return llama_layers(model, Pairing::Neighbours); }

Buffer phi3(Decoder& model) { return llama_layers(model, Pairing::Halves); }

}  // namespace tw::families

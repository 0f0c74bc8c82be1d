// Gemma 3. Most layers see only a window, and have a RoPE of their own. Each branch is normalised
// again before it is added.

#include <cmath>

#include "import/families/families.h"

namespace tw::families {

Buffer gemma3(Decoder& model) {
  Config& config = model.config;
  const Settings& settings = model.settings;
  const int64_t window = config.integer("attention.sliding_window", 0);
  const int64_t period = config.count("attention.sliding_window_pattern", 6);
  const Turns far = model.turns(model.rotary_options(Pairing::Halves));
  const Turns near =
      model.turns({.pairs_neighbours = false, .base = config.factor("rope.freq_base_swa", 10000)});
  // The files have no key for this, and only the largest model differs.
  constexpr int64_t kLayersOf27B = 62;
  const int64_t scaled_size =
      settings.layers == kLayersOf27B ? settings.width / settings.heads : settings.head_size;
  const double scale =
      config.factor("attention.scale", 1 / std::sqrt(static_cast<double>(scaled_size)));

  Buffer x = model.scale(model.embed(), std::sqrt(static_cast<double>(settings.width)));
  for (DecoderBlock& block : blocks_of(model)) {
    const bool is_near = window > 0 && (block.index + 1) % period != 0;
    const AttentionInputs inputs =
        block.norm_heads(block.attention_inputs(block.norm("attn_norm", x)));
    Buffer y = block.attend(block.rotate(inputs, is_near ? near : far),
                            {.window = is_near ? window : 0}, scale);
    x = block.add(x, block.norm("post_attention_norm", y));
    y = block.feed_forward(block.norm("ffn_norm", x), geglu);
    x = block.add(x, block.norm("post_ffw_norm", y));
  }
  return model.cap_logits(model.score(model.norm("output_norm", x)));
}

}  // namespace tw::families

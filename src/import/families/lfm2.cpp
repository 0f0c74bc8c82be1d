// LFM2, with or without experts. Most layers have a short convolution in place of attention.

#include "import/families/families.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tw::families {
namespace {

Buffer gated_convolution(Decoder& model, DecoderBlock& block, const Buffer& x) {
  GraphBuilder& graph = model.graph;
  const int64_t width = model.settings.width;
  const Buffer all = block.linear("shortconv.in_proj", x, 3 * width);
  const auto third = [&](int64_t index) { return cut(graph, all, {{1, index * width, width}}); };
  const Buffer gated = elementwise(graph, Op::Mul, {third(0), third(2)});
  const Buffer mixed =
      block.convolve("shortconv.conv", gated, model.config.count("shortconv.l_cache"));
  return block.linear("shortconv.out_proj", elementwise(graph, Op::Mul, {third(1), mixed}), width);
}

}  // namespace

Buffer lfm2(Decoder& model) {
  if (model.config.integer("attention.sliding_window", 0) > 0)
    fail("LFM2 with a sliding window is not supported");
  const Turns turns = model.turns(model.rotary_options(Pairing::Halves));
  Buffer x = model.embed();
  for (DecoderBlock& block : blocks_of(model)) {
    const Buffer y = block.norm("attn_norm", x);
    x = block.add(
        x, model.settings.cache_heads[block.index] > 0
               ? block.attend(block.rotate(block.norm_heads(block.attention_inputs(y)), turns))
               : gated_convolution(model, block, y));
    x = block.add(x, block.feed_forward(block.norm("ffn_norm", x)));
  }
  return model.score(model.norm("token_embd_norm", x));
}

}  // namespace tw::families

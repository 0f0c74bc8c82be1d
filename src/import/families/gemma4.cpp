// Gemma 4. Layers with a window have smaller heads, the last layers may read the
// caches of earlier ones, and each layer may have experts and an embedding of its own.

#include <cmath>

#include "import/families/families.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tw::families {
namespace {

/// What the layers of one kind, with a window or without, have in common.
struct LayerKind {
  int64_t head_size = 0;
  int64_t window = 0;
  Turns turns;
  /// That of the last one so far that has its own.
  std::optional<KeyValueCache> cache;
};

double root_of(int64_t size) { return std::sqrt(static_cast<double>(size)); }

/// (rows, layers, `size`), from the tokens and from their embeddings `x`.
Buffer embed_for_layers(Decoder& model, const Buffer& x, int64_t size) {
  GraphBuilder& graph = model.graph;
  const Settings& settings = model.settings;
  const Exprs shape = {x->shape[0], settings.layers, size};
  const Projections table = model.weights.projections(
      {{"per_layer_token_embd", settings.vocabulary}}, settings.layers * size);
  const Projections layer =
      model.weights.projections({{"per_layer_model_proj", settings.layers * size}}, settings.width);
  const Buffer own =
      model.scale(reshape(graph, table.look_up(graph, model.tokens), shape), root_of(size));
  const Buffer projected =
      model.scale(reshape(graph, layer.apply(graph, x)[0], shape), 1 / root_of(settings.width));
  return model.scale(
      elementwise(graph, Op::Add, {own, model.norm("per_layer_proj_norm", projected)}),
      1 / root_of(2));
}

Buffer self_attention(Decoder& model, DecoderBlock& block, const Buffer& x, LayerKind& kind,
                      bool has_cache) {
  GraphBuilder& graph = model.graph;
  const int64_t shared = model.settings.cache_heads[block.index] * kind.head_size;
  LayerSizes layers = {{"attn_q", model.settings.heads * kind.head_size}};
  if (has_cache) layers.emplace_back("attn_k", shared);
  // Without a layer of their own, the values come from the keys'.
  if (has_cache && block.has("attn_v.weight")) layers.emplace_back("attn_v", shared);
  const std::vector<Buffer> all = map(block.linears(layers, x), [&](const Buffer& y) {
    return block.split_heads(y, kind.head_size);
  });
  if (has_cache) {
    const Buffer keys = rotate_heads(graph, block.norm("attn_k_norm", all[1]), kind.turns);
    kind.cache = block.remember(keys, model.norm(all.back(), graph.literal(kFloat32, {1}, {1.0})));
  } else {
    for (const char* unused : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"})
      block.ignore(unused);
  }
  if (!kind.cache) fail("layer {} has no earlier one to share a cache with", block.index);
  const Buffer queries = rotate_heads(graph, block.norm("attn_q_norm", all[0]), kind.turns);
  return block.linear("attn_output", block.recall(queries, *kind.cache, {.window = kind.window}),
                      model.settings.width);
}

/// The experts work beside the dense layers, and their router has a norm of its own.
Buffer dense_and_experts(Decoder& model, DecoderBlock& block, const Buffer& x) {
  const int64_t width = model.settings.width;
  Buffer dense = block.gated_layers(block.norm("ffn_norm", x), "",
                                    model.settings.hidden_widths[block.index], geglu);
  if (!block.has("ffn_gate_inp.weight")) return dense;
  const Buffer routed =
      model.norm(x, model.scale(block.floats("ffn_gate_inp.scale", {width}), 1 / root_of(width)));
  const Buffer mixed = block.mixture(block.norm("pre_ffw_norm_2", x), routed, geglu);
  return elementwise(model.graph, Op::Add,
                     {block.norm("post_ffw_norm_1", dense), block.norm("post_ffw_norm_2", mixed)});
}

}  // namespace

Buffer gemma4(Decoder& model) {
  GraphBuilder& graph = model.graph;
  Config& config = model.config;
  const Settings& settings = model.settings;
  const std::vector<int64_t> are_near =
      config.per_layer("attention.sliding_window_pattern", settings.layers);
  const int64_t cached_layers = settings.layers - config.integer("attention.shared_kv_layers", 0);
  const int64_t near_size = config.count("attention.key_length_swa");
  const RotaryOptions near_rotary{.pairs_neighbours = false,
                                  .base = config.factor("rope.freq_base_swa", 10000)};
  LayerKind far{settings.head_size, 0, model.turns(model.rotary_options(Pairing::Halves))};
  LayerKind near{near_size, config.count("attention.sliding_window"),
                 model.turns(near_rotary, config.count("rope.dimension_count_swa", near_size))};

  Buffer x = model.scale(model.embed(), root_of(settings.width));
  const int64_t own_size = config.integer("embedding_length_per_layer_input", 0);
  const Buffer embeddings = own_size > 0 ? embed_for_layers(model, x, own_size) : Buffer();
  for (DecoderBlock& block : blocks_of(model)) {
    Buffer y = self_attention(model, block, block.norm("attn_norm", x),
                              are_near[block.index] != 0 ? near : far, block.index < cached_layers);
    x = block.add(x, block.norm("post_attention_norm", y));
    x = block.add(x, block.norm("post_ffw_norm", dense_and_experts(model, block, x)));
    if (embeddings) {
      const Buffer gates = block.linear("inp_gate", x, own_size);
      y = graph.compute(gates->shape, [&](const Exprs& at) {
        return geglu(gates[at], embeddings[{at[0], block.index, at[1]}]);
      });
      x = block.add(x, block.norm("post_norm", block.linear("proj", y, settings.width)));
    }
    if (block.has("layer_output_scale.weight"))
      x = elementwise(graph, Op::Mul, {x, block.floats("layer_output_scale.weight", {1})});
  }
  return model.cap_logits(model.score(model.norm("output_norm", x)));
}

}  // namespace tw::families

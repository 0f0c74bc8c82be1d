// The tower for pictures, with the keys and names of a projector file.

#include <cmath>

#include "import/hub/parts.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw::hub {
namespace {

bool has_tiles(const Document& config) {
  return config.at("model_type") == "idefics3" || config.at("model_type") == "smolvlm";
}

/// Empty for a tensor that is not the tower's.
std::string tower_name(const std::string& given, const std::vector<int64_t>& deep_layers) {
  static const std::map<std::string, std::string> table = {
      {"connector.modality_projection.proj", "mm.model.fc"},
      {"vision_model.embeddings.patch_embedding", "v.patch_embd"},
      {"vision_model.embeddings.position_embedding", "v.position_embd"},
      {"vision_model.post_layernorm", "v.post_ln"},
      {"visual.patch_embed.proj", "v.patch_embd"},
      {"visual.pos_embed", "v.position_embd"},
      {"visual.merger.norm", "v.post_ln"},
      {"visual.merger.linear_fc1", "mm.0"},
      {"visual.merger.linear_fc2", "mm.2"},
      {"layer_norm1", "ln1"},
      {"layer_norm2", "ln2"},
      {"norm1", "ln1"},
      {"norm2", "ln2"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {"self_attn.out_proj", "attn_out"},
      {"attn.qkv", "attn_qkv"},
      {"attn.proj", "attn_out"},
      {"mlp.fc1", "ffn_up"},
      {"mlp.fc2", "ffn_down"},
      {"mlp.linear_fc1", "ffn_up"},
      {"mlp.linear_fc2", "ffn_down"},
      {"linear_fc1", "fc1"},
      {"linear_fc2", "fc2"}};
  std::string name = given.substr(given.starts_with("model.") ? given.find('.') + 1 : 0);
  if (!name.starts_with("vis") && !name.starts_with("connector.")) return "";
  for (const char* blocks : {"vision_model.encoder.layers.", "visual.blocks."}) {
    if (const std::optional<int64_t> layer = take_index(name, blocks))
      return fmt::format("v.blk.{}.{}", *layer, renamed(name, table));
  }
  const std::optional<int64_t> level = take_index(name, "visual.deepstack_merger_list.");
  if (!level) return renamed(name, table);
  if (*level < 0 || *level >= std::ssize(deep_layers)) fail("the tensor '{}' has no layer", given);
  return fmt::format("v.deepstack.{}.{}", deep_layers[*level], renamed(name, table));
}

void read_tiled_tower(const KeyCopier& keys, const Document& config, const Document& tower,
                      const Document& processor) {
  keys.integers(tower, {{"num_hidden_layers", "block_count"},
                        {"num_attention_heads", "attention.head_count"},
                        {"image_size", "image_size"}});
  keys.integers(config, {{"scale_factor", "projector.scale_factor"}});
  if (value_or(processor, "do_image_splitting", true))
    keys.integers(processor.at("size"), {{"longest_edge", "preproc_image_size"}});
  if (processor.at("max_image_size").at("longest_edge") != tower.at("image_size"))
    fail("the tiles must have the size that the tower has positions for");
}

void read_qwen_tower(const KeyCopier& keys, const Document& tower, const Document& processor,
                     const std::vector<int64_t>& deep_layers) {
  keys.integers(tower, {{"depth", "block_count"},
                        {"num_heads", "attention.head_count"},
                        {"spatial_merge_size", "spatial_merge_size"}});
  const double side = std::sqrt(tower.at("num_position_embeddings").get<std::uint16_t>());
  keys.set("image_size", {static_cast<int64_t>(side) * tower.at("patch_size").get<int32_t>()});
  keys.integers(member_of(processor, "size"),
                {{"shortest_edge", "image_min_pixels"}, {"longest_edge", "image_max_pixels"}});
  keys.integers(processor,
                {{"min_pixels", "image_min_pixels"}, {"max_pixels", "image_max_pixels"}});
  std::vector<int64_t> are_deep(tower.at("depth").get<std::uint16_t>());
  for (int64_t layer = 0; layer < std::ssize(are_deep); ++layer)
    are_deep[layer] = contains(deep_layers, layer) ? 1 : 0;
  keys.set("is_deepstack_layers", are_deep);
}

}  // namespace

bool has_tower(const Document& config) {
  return config.contains("vision_config") &&
         (has_tiles(config) || config.at("model_type").get<std::string>().starts_with("qwen3_"));
}

void add_tower(gguf::File& projector, const Document& config, const Document& processor,
               const NamedTensors& tensors) {
  // These are transformers' defaults.
  Document tower = {{"hidden_size", 1152},     {"intermediate_size", 3072},
                    {"num_hidden_layers", 12}, {"num_attention_heads", 16},
                    {"layer_norm_eps", 1e-6},  {"hidden_act", "gelu_pytorch_tanh"}};
  tower.update(config.at("vision_config"));
  if (tower["hidden_act"] != "gelu_pytorch_tanh")
    fail("the tower's 'hidden_act' of {:.80} is not supported", tower["hidden_act"].dump());
  projector.set_texts("general.architecture", {"clip"});
  projector.set_texts("clip.projector_type", {has_tiles(config) ? "idefics3" : "qwen3vl_merger"});
  const KeyCopier keys{projector, "clip.vision."};
  keys.integers(tower, {{"hidden_size", "embedding_length"},
                        {"intermediate_size", "feed_forward_length"},
                        {"patch_size", "patch_size"}});
  keys.reals(tower, {{"layer_norm_eps", "attention.layer_norm_epsilon"}});
  keys.integers(config.at("text_config"), {{"hidden_size", "projection_dim"}});
  for (const char* name : {"image_mean", "image_std"})
    projector.set_reals(keys.prefix + name, processor.at(name));
  const auto deep_layers = value_or<std::vector<int64_t>>(tower, "deepstack_visual_indexes", {});
  has_tiles(config) ? read_tiled_tower(keys, config, tower, processor)
                    : read_qwen_tower(keys, tower, processor, deep_layers);
  for (const auto& [given, tensor] : tensors) {
    const std::string name = tower_name(given, deep_layers);
    const Dims& dims = tensor.dims;
    if (name == "v.patch_embd.weight" && dims.size() == 5 && dims[2] == 2) {
      // A filter for each of two frames.
      const int64_t area = dims[3] * dims[4];
      for (const int64_t frame : {0, 1})
        projector.set_tensor(name + (frame == 0 ? "" : ".1"),
                             rearranged(tensor, {dims[0], dims[1], dims[3], dims[4]},
                                        {dims[1] * 2 * area, 2 * area, dims[4], 1}, frame * area));
    } else if (!name.empty()) {
      projector.set_tensor(name, tensor);
    }
  }
}

}  // namespace tw::hub

// transformers' settings, as the keys that the families read.

#include <cmath>

#include "import/hub/parts.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw::hub {
namespace {

constexpr int64_t kMostLayers = 4096;

/// Whether each layer is of this type.
std::vector<bool> layers_of_type(const Document& config, const char* type) {
  return map(member_of(config, "layer_types"), [&](const Document& own) { return own == type; });
}

int64_t layer_count(const Document& config) {
  const int64_t layers = config.at("num_hidden_layers");
  if (layers < 0 || layers > kMostLayers) fail("there cannot be {} layers", layers);
  return layers;
}

void require_period(const std::vector<bool>& marks, int64_t period, const char* name) {
  for (int64_t layer = 0; layer < std::ssize(marks); ++layer) {
    if (marks[layer] != ((layer + 1) % period == 0))
      fail("this pattern of '{}' is not supported", name);
  }
}

void read_window_pattern(const KeyCopier& keys, const Document& config) {
  const std::vector<bool> are_full = layers_of_type(config, "full_attention");
  const int64_t period = are_full.empty()
                             ? config.at("sliding_window_pattern").get<int64_t>()
                             : std::ranges::find(are_full, true) - are_full.begin() + 1;
  require_period(are_full, period, "layer_types");
  keys.set("attention.sliding_window_pattern", {period});
}

void read_smollm3(const KeyCopier& /*keys*/, const Document& config) {
  require_period(
      map(member_of(config, "no_rope_layers"), [](const Document& turns) { return turns == 0; }), 4,
      "no_rope_layers");
  if (value_or(config, "no_rope_layer_interval", 4) != 4)
    fail("'no_rope_layer_interval' must be 4");
}

void read_gemma3(const KeyCopier& keys, const Document& config) {
  read_window_pattern(keys, config);
  keys.file.set_reals(keys.prefix + "attention.scale",
                      {1 / std::sqrt(config.at("query_pre_attn_scalar").get<double>())});
}

void read_gemma4(const KeyCopier& keys, const Document& config) {
  keys.integers(config, {{"head_dim", "attention.key_length_swa"},
                         {"num_kv_shared_layers", "attention.shared_kv_layers"},
                         {"hidden_size_per_layer_input", "embedding_length_per_layer_input"},
                         {"top_k_experts", "expert_used_count"}});
  const int64_t heads = config.at("num_key_value_heads");
  // The layers without a window have sizes of their own, in one of two forms.
  Document far = {
      {"head_dim", value_or(config, "global_head_dim", 512)},
      {"num_key_value_heads", value_or(config, "attention_k_eq_v", false)
                                  ? value_or(config, "num_global_key_value_heads", heads)
                                  : heads}};
  if (config.contains("per_layer_config")) {
    far = {{"head_dim", config.at("head_dim")}, {"num_key_value_heads", heads}};
    for (const Document& own : config["per_layer_config"]) far.update(own);
  }
  keys.integers(far, {{"head_dim", "attention.key_length"}});
  const std::vector<bool> are_near = layers_of_type(config, "sliding_attention");
  keys.set("attention.sliding_window_pattern", {are_near.begin(), are_near.end()});
  keys.set("attention.head_count_kv", map(are_near, [&](bool is_near) {
             return is_near ? heads : far["num_key_value_heads"].get<int64_t>();
           }));
  std::vector<int64_t> widths(are_near.size(), config.at("intermediate_size").get<int32_t>());
  const int64_t shared = value_or(config, "use_double_wide_mlp", false)
                             ? value_or<int32_t>(config, "num_kv_shared_layers", 0)
                             : 0;
  for (int64_t back = 1; back <= std::min(shared, std::ssize(widths)); ++back)
    widths.end()[-back] *= 2;
  keys.set("feed_forward_length", widths);
}

void read_lfm2(const KeyCopier& keys, const Document& config) {
  keys.integers(config, {{"conv_L_cache", "shortconv.l_cache"}});
  keys.reals(config, {{"norm_eps", "attention.layer_norm_rms_epsilon"},
                      {"routed_scaling_factor", "expert_weights_scale"}});
  keys.set("expert_gating_func", {2});
  std::vector<bool> attends = layers_of_type(config, "full_attention");
  for (int64_t layer = std::ssize(attends); layer < layer_count(config); ++layer)
    attends.push_back(contains(config.at("full_attn_idxs").get<std::vector<int64_t>>(), layer));
  const int64_t heads = config.at("num_key_value_heads");
  keys.set("attention.head_count_kv", map(attends, [&](bool own) { return own ? heads : 0; }));
  int64_t hidden =
      value_or(config, "block_ff_dim", value_or<int32_t>(config, "intermediate_size", 0));
  if (value_or(config, "block_auto_adjust_ff_dim", false)) {
    const double factor = std::clamp(value_or(config, "block_ffn_dim_multiplier", 1.0), 0.0, 1e3);
    hidden = 2 * hidden / 3;
    hidden = round_up(static_cast<int64_t>(factor * static_cast<double>(hidden)),
                      std::max(value_or<int32_t>(config, "block_multiple_of", 256), 1));
  }
  keys.set("feed_forward_length", {hidden});
}

void read_qwen35(const KeyCopier& keys, const Document& config) {
  keys.integers(config, {{"linear_conv_kernel_dim", "ssm.conv_kernel"},
                         {"linear_key_head_dim", "ssm.state_size"},
                         {"linear_num_key_heads", "ssm.group_count"},
                         {"linear_num_value_heads", "ssm.time_step_rank"},
                         {"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}});
  keys.set("ssm.inner_size", {int64_t{config.at("linear_num_value_heads").get<int32_t>()} *
                              config.at("linear_value_head_dim").get<int32_t>()});
}

struct ModelType {
  std::string name;
  std::string architecture;
  /// Reads what is particular to it.
  void (*read)(const KeyCopier& keys, const Document& config) = nullptr;
  /// Of transformers, for what published files leave out.
  Document defaults = Document::object();
};

ModelType model_type_named(const std::string& name) {
  const Document qwen3_vl = {{"mrope_section", {24, 20, 20}}};
  const Document qwen35 = {{"mrope_section", {11, 11, 10}}, {"partial_rotary_factor", 0.25}};
  const std::vector<ModelType> all = {
      {"llama", "llama", nullptr, {{"num_attention_heads", 32}, {"rms_norm_eps", 1e-6}}},
      {"mistral", "llama"},
      {"ministral3", "mistral3"},
      {"qwen2", "qwen2"},
      {"qwen3", "qwen3"},
      {"qwen3_moe", "qwen3moe", nullptr, {{"norm_topk_prob", false}}},
      {"qwen3_vl_text", "qwen3vl", nullptr, qwen3_vl},
      {"qwen3_vl_moe_text", "qwen3vlmoe", nullptr, qwen3_vl},
      {"qwen3_5_text", "qwen35", read_qwen35, qwen35},
      {"qwen3_5_moe_text", "qwen35moe", read_qwen35, qwen35},
      {"granite", "granite"},
      {"granitemoe", "granitemoe"},
      {"phi3", "phi3"},
      {"smollm3", "smollm3", read_smollm3},
      {"lfm2", "lfm2", read_lfm2, {{"block_auto_adjust_ff_dim", true}, {"rope_theta", 1e6}}},
      {"lfm2_moe", "lfm2moe", read_lfm2, {{"rope_theta", 1e6}}},
      {"gpt_oss", "gpt-oss", read_window_pattern, {{"sliding_window_pattern", 2}}},
      {"gemma3_text",
       "gemma3",
       read_gemma3,
       {{"num_attention_heads", 8},
        {"num_key_value_heads", 4},
        {"head_dim", 256},
        {"query_pre_attn_scalar", 256},
        {"max_position_embeddings", 131072},
        {"rms_norm_eps", 1e-6},
        {"rope_theta", 1e6},
        {"sliding_window", 4096},
        {"sliding_window_pattern", 6}}},
      {"gemma4_text", "gemma4", read_gemma4}};
  for (const ModelType& type : all) {
    if (type.name == name) return type;
  }
  fail("the model type '{}' is not supported (these are: {})", name,
       join(map(all, std::mem_fn(&ModelType::name))));
}

void refuse_variants(const Document& config) {
  const Document usual = {{"hidden_act", "silu"},
                          {"hidden_activation", "gelu_pytorch_tanh"},
                          {"norm_topk_prob", true},
                          {"use_sliding_window", false},
                          {"use_bidirectional_attention", false},
                          {"swiglu_limit", 7}};
  for (const auto& entry : usual.items()) {
    const Document value = member_of(config, entry.key());
    // Gemma 4's looks ahead only within a picture.
    if (!value.is_null() && value != entry.value() && value != "vision")
      fail("'{}' of {:.80} is not supported", entry.key(), value.dump());
  }
}

}  // namespace

void KeyCopier::integers(const Document& from, const Names& names) const {
  for (const auto& [name, own] : names) {
    const Document value = member_of(from, name);
    if (value.is_null()) continue;
    if (!value.is_number_integer()) fail("'{}' must be a whole number", name);
    set(own, {value.get<int64_t>()});
  }
}

void KeyCopier::reals(const Document& from, const Names& names) const {
  for (const auto& [name, own] : names) {
    if (!member_of(from, name).is_null()) file.set_reals(prefix + own, {from[name].get<double>()});
  }
}

void add_config(gguf::File& model, const Document& given) {
  const ModelType type = model_type_named(given.at("model_type"));
  Document config = type.defaults;
  config.update(given);
  refuse_variants(config);
  model.set_texts("general.architecture", {type.architecture});
  const KeyCopier keys{model, type.architecture + "."};
  keys.integers(config,
                {{"max_position_embeddings", "context_length"},
                 {"hidden_size", "embedding_length"},
                 {"num_hidden_layers", "block_count"},
                 {"intermediate_size", "feed_forward_length"},
                 {"num_attention_heads", "attention.head_count"},
                 {"num_key_value_heads", "attention.head_count_kv"},
                 {"head_dim", "attention.key_length"},
                 {"num_experts", "expert_count"},
                 {"num_local_experts", "expert_count"},
                 {"num_experts_per_tok", "expert_used_count"},
                 {"moe_intermediate_size", "expert_feed_forward_length"},
                 {"original_max_position_embeddings", "rope.scaling.original_context_length"}});
  keys.reals(config, {{"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
                      {"embedding_multiplier", "embedding_scale"},
                      {"attention_multiplier", "attention.scale"},
                      {"residual_multiplier", "residual_scale"},
                      {"logits_scaling", "logit_scale"},
                      {"final_logit_softcapping", "final_logit_softcapping"},
                      {"attn_logit_softcapping", "attn_logit_softcapping"},
                      {"rope_theta", "rope.freq_base"},
                      {"rope_local_base_freq", "rope.freq_base_swa"}});
  if (value_or(config, "use_sliding_window", true))
    keys.integers(config, {{"sliding_window", "attention.sliding_window"}});
  if (type.read != nullptr) type.read(keys, config);
  const Document rotary = value_or(config, "rope_parameters", member_of(config, "rope_scaling"));
  keys.reals(member_of(rotary, "sliding_attention"), {{"rope_theta", "rope.freq_base_swa"}});
  add_rotary(keys, config, value_or(rotary, "full_attention", rotary));
}

}  // namespace tw::hub

// transformers' settings, as the keys that the families read.

#include <cmath>
#include <numbers>

#include "import/hub/parts.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw::hub {
namespace {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

std::string architecture_of(const std::string& model_type) {
  static const NamePairs all = {
      {"llama", "llama"},     {"mistral", "llama"},         {"ministral3", "mistral3"},
      {"qwen2", "qwen2"},     {"qwen3", "qwen3"},           {"qwen3_moe", "qwen3moe"},
      {"granite", "granite"}, {"granitemoe", "granitemoe"}, {"phi3", "phi3"},
      {"smollm3", "smollm3"}, {"gemma3_text", "gemma3"}};
  for (const auto& [type, architecture] : all) {
    if (type == model_type) return architecture;
  }
  fail("the model type '{}' is not supported (these are: {})", model_type,
       join(map(all, [](const auto& each) { return each.first; })));
}

class ConfigReader {
 public:
  ConfigReader(gguf::File& model, const Document& config)
      : model_(model), config_(config), architecture_(architecture_of(config.at("model_type"))) {}

  void read() {
    model_.set_texts("general.architecture", {architecture_});
    refuse_variants();
    for (const auto& [name, own] :
         NamePairs{{"max_position_embeddings", "context_length"},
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
                   {"original_max_position_embeddings", "rope.scaling.original_context_length"}})
      copy_integer(config_, name, own);
    for (const auto& [name, own] : NamePairs{{"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
                                             {"embedding_multiplier", "embedding_scale"},
                                             {"attention_multiplier", "attention.scale"},
                                             {"residual_multiplier", "residual_scale"},
                                             {"logits_scaling", "logit_scale"},
                                             {"final_logit_softcapping", "final_logit_softcapping"},
                                             {"attn_logit_softcapping", "attn_logit_softcapping"},
                                             {"rope_theta", "rope.freq_base"},
                                             {"rope_local_base_freq", "rope.freq_base_swa"}})
      copy_real(config_, name, own);
    if (value_or(config_, "use_sliding_window", true))
      copy_integer(config_, "sliding_window", "attention.sliding_window");
    // GGUF reorders some families' weights so that neighbours turn together.
    model_.set_integers(key("rope.pairs_halves"), {1});
    Document rotary = value_or(config_, "rope_parameters", member_of(config_, "rope_scaling"));
    if (architecture_ == "gemma3") {
      read_gemma();
      copy_real(member_of(rotary, "sliding_attention"), "rope_theta", "rope.freq_base_swa");
      rotary = value_or(rotary, "full_attention", rotary);
    }
    read_rotary(rotary);
  }

 private:
  std::string key(const std::string& name) const { return architecture_ + "." + name; }
  void copy_integer(const Document& from, const std::string& name, const std::string& own) {
    const Document value = member_of(from, name);
    if (value.is_null()) return;
    if (!value.is_number_integer()) fail("'{}' must be a whole number", name);
    model_.set_integers(key(own), {value.get<int64_t>()});
  }
  void copy_real(const Document& from, const std::string& name, const std::string& own) {
    if (!member_of(from, name).is_null()) model_.set_reals(key(own), {from[name].get<double>()});
  }

  void refuse_variants() const {
    const Document usual = {{"hidden_act", "silu"},
                            {"hidden_activation", "gelu_pytorch_tanh"},
                            {"norm_topk_prob", true},
                            {"use_sliding_window", false},
                            {"use_bidirectional_attention", false},
                            {"quantization_config", nullptr}};
    for (const auto& entry : usual.items()) {
      const Document value = member_of(config_, entry.key());
      if (!value.is_null() && value != entry.value())
        fail("'{}' of {:.80} is not supported", entry.key(), value.dump());
    }
    if (architecture_ == "qwen3moe" && !config_.contains("norm_topk_prob"))
      fail("'norm_topk_prob' must be true");
    require_period(
        map(member_of(config_, "no_rope_layers"), [](const Document& turns) { return turns == 0; }),
        4, "no_rope_layers");
    if (value_or(config_, "no_rope_layer_interval", 4) != 4)
      fail("'no_rope_layer_interval' must be 4");
  }

  static void require_period(const std::vector<bool>& marks, int64_t period, const char* name) {
    for (int64_t layer = 0; layer < std::ssize(marks); ++layer) {
      if (marks[layer] != ((layer + 1) % period == 0))
        fail("this pattern of '{}' is not supported", name);
    }
  }

  void read_gemma() {
    const std::vector<bool> are_full =
        map(member_of(config_, "layer_types"),
            [](const Document& type) { return type == "full_attention"; });
    const int64_t period = are_full.empty()
                               ? value_or<int64_t>(config_, "sliding_window_pattern", 6)
                               : std::ranges::find(are_full, true) - are_full.begin() + 1;
    require_period(are_full, period, "layer_types");
    model_.set_integers(key("attention.sliding_window_pattern"), {period});
    model_.set_reals(key("attention.scale"),
                     {1 / std::sqrt(config_.at("query_pre_attn_scalar").get<double>())});
  }

  void read_rotary(const Document& rotary) {
    copy_real(rotary, "rope_theta", "rope.freq_base");
    copy_integer(rotary, "original_max_position_embeddings",
                 "rope.scaling.original_context_length");
    copy_real(rotary, "llama_4_scaling_beta", "attention.temperature_scale");
    const double heads = config_.at("num_attention_heads");
    const double size =
        value_or(config_, "head_dim", std::floor(config_.at("hidden_size").get<double>() / heads));
    const double turned = size * value_or(rotary, "partial_rotary_factor",
                                          value_or(config_, "partial_rotary_factor", 1.0));
    if (!(turned >= 2 && turned <= 4096)) fail("RoPE cannot turn {} features", turned);
    model_.set_integers(key("rope.dimension_count"), {static_cast<int64_t>(turned)});
    const std::string type =
        value_or(rotary, "rope_type", value_or<std::string>(rotary, "type", "default"));
    if (type == "default") return;
    if (type == "llama3") return add_llama3_factors(rotary, static_cast<int64_t>(turned) / 2);
    model_.set_texts(key("rope.scaling.type"), {type});
    if (type == "longrope") return add_long_factors(rotary);
    copy_real(rotary, "factor", "rope.scaling.factor");
    if (type != "yarn") return;
    copy_real(rotary, "beta_fast", "rope.scaling.yarn_beta_fast");
    copy_real(rotary, "beta_slow", "rope.scaling.yarn_beta_slow");
    if (rotary.contains("mscale"))
      copy_real(rotary, "mscale_all_dim", "rope.scaling.yarn_log_multiplier");
    if (value_or(rotary, "attention_factor", 0.0) != 0 || value_or(rotary, "mscale", 1.0) != 1 ||
        !value_or(rotary, "truncate", true))
      fail("YaRN with its own 'attention_factor', 'mscale' or 'truncate' is not supported");
  }

  /// Slow pairs are stretched, fast ones are not, and those between are blended.
  void add_llama3_factors(const Document& rotary, int64_t pairs) {
    const double stretch = rotary.at("factor");
    const double slow = rotary.at("low_freq_factor");
    const double fast = rotary.at("high_freq_factor");
    const double context = rotary.at("original_max_position_embeddings");
    const double base = model_.real(key("rope.freq_base"));
    std::vector<float> divisors;
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double turns = context *
                           std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs)) /
                           (2 * std::numbers::pi);
      const double kept = std::clamp((turns - slow) / (fast - slow), 0.0, 1.0);
      divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / stretch)));
    }
    model_.set_tensor("rope_freqs.weight", vector_tensor(divisors));
  }

  void add_long_factors(const Document& rotary) {
    model_.set_tensor("rope_factors_long.weight", vector_tensor(rotary.at("long_factor")));
    model_.set_tensor("rope_factors_short.weight", vector_tensor(rotary.at("short_factor")));
    const double first = model_.real(key("rope.scaling.original_context_length"));
    const double stretch = value_or(rotary, "factor", model_.real(key("context_length")) / first);
    const double magnitude = stretch > 1 ? std::sqrt(1 + std::log(stretch) / std::log(first)) : 1;
    // As a float32, it does not depend on the last bit of this machine's logarithm.
    model_.set_reals(key("rope.scaling.attn_factor"),
                     {static_cast<float>(value_or(rotary, "attention_factor", magnitude))});
  }

  gguf::File& model_;
  const Document& config_;
  std::string architecture_;
};

}  // namespace

void add_config(gguf::File& model, const Document& config) { ConfigReader(model, config).read(); }

}  // namespace tw::hub

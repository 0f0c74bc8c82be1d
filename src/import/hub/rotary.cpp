// transformers' settings for RoPE, as the keys and tensors that the families read.

#include <cmath>
#include <numbers>

#include "import/gguf/quantize.h"
#include "import/hub/parts.h"
#include "support/error.h"

namespace tw::hub {
namespace {

/// Slow pairs are stretched, fast ones are not, and those between are blended.
void add_llama3_factors(const KeyCopier& keys, const Document& rotary, int64_t pairs) {
  const double stretch = rotary.at("factor");
  const double slow = rotary.at("low_freq_factor");
  const double fast = rotary.at("high_freq_factor");
  const double context = rotary.at("original_max_position_embeddings");
  const double base = keys.file.real(keys.prefix + "rope.freq_base");
  std::vector<float> divisors;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double turns = context *
                         std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs)) /
                         (2 * std::numbers::pi);
    const double kept = std::clamp((turns - slow) / (fast - slow), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / stretch)));
  }
  keys.file.set_tensor("rope_freqs.weight", gguf::vector_tensor(divisors));
}

void add_long_factors(const KeyCopier& keys, const Document& rotary) {
  keys.file.set_tensor("rope_factors_long.weight", gguf::vector_tensor(rotary.at("long_factor")));
  keys.file.set_tensor("rope_factors_short.weight", gguf::vector_tensor(rotary.at("short_factor")));
  const double first = keys.file.real(keys.prefix + "rope.scaling.original_context_length");
  const double stretch =
      value_or(rotary, "factor", keys.file.real(keys.prefix + "context_length") / first);
  const double magnitude = stretch > 1 ? std::sqrt(1 + std::log(stretch) / std::log(first)) : 1;
  // As a float32, it does not depend on the last bit of this machine's logarithm.
  keys.file.set_reals(keys.prefix + "rope.scaling.attn_factor",
                      {static_cast<float>(value_or(rotary, "attention_factor", magnitude))});
}

/// All of a head makes pairs, but only the first of those turn.
void add_proportional_factors(const KeyCopier& keys, int64_t size, int64_t turned) {
  constexpr float kStandstill = 1e30F;
  std::vector<float> divisors(turned / 2, 1);
  divisors.resize(size / 2, kStandstill);
  keys.file.set_tensor("rope_freqs.weight", gguf::vector_tensor(divisors));
  keys.set("rope.dimension_count", {size});
}

void add_yarn(const KeyCopier& keys, const Document& rotary) {
  keys.reals(rotary, {{"beta_fast", "rope.scaling.yarn_beta_fast"},
                      {"beta_slow", "rope.scaling.yarn_beta_slow"}});
  keys.set("rope.scaling.yarn_truncates", {value_or(rotary, "truncate", true) ? 1 : 0});
  if (rotary.contains("mscale"))
    keys.reals(rotary, {{"mscale_all_dim", "rope.scaling.yarn_log_multiplier"}});
  if (value_or(rotary, "attention_factor", 0.0) != 0 || value_or(rotary, "mscale", 1.0) != 1)
    fail("YaRN with its own 'attention_factor' or 'mscale' is not supported");
}

}  // namespace

void add_rotary(const KeyCopier& keys, const Document& config, const Document& rotary) {
  keys.reals(rotary, {{"rope_theta", "rope.freq_base"},
                      {"factor", "rope.scaling.factor"},
                      {"llama_4_scaling_beta", "attention.temperature_scale"}});
  keys.integers(rotary,
                {{"original_max_position_embeddings", "rope.scaling.original_context_length"}});
  if (const Document sections =
          value_or(rotary, "mrope_section", member_of(config, "mrope_section"));
      !sections.is_null())
    keys.set("rope.dimension_sections", sections);
  const double heads = config.at("num_attention_heads");
  const double size = keys.file.real(keys.prefix + "attention.key_length",
                                     std::floor(config.at("hidden_size").get<double>() / heads));
  const double share =
      value_or(rotary, "partial_rotary_factor", value_or(config, "partial_rotary_factor", 1.0));
  if (!(size * share >= 2 && size <= 4096 && share <= 1))
    fail("RoPE cannot turn {} features", size * share);
  const auto turned = static_cast<int64_t>(size * share);
  keys.set("rope.dimension_count", {turned});
  std::string type =
      value_or(rotary, "rope_type", value_or<std::string>(rotary, "type", "default"));
  if (type == "yarn") add_yarn(keys, rotary);
  if (type == "llama3") add_llama3_factors(keys, rotary, turned / 2);
  if (type == "longrope") add_long_factors(keys, rotary);
  if (type == "proportional") add_proportional_factors(keys, static_cast<int64_t>(size), turned);
  // Those that have a table of factors need no more stretching.
  if (type == "default" || type == "llama3" || type == "longrope") type = "none";
  keys.file.set_texts(keys.prefix + "rope.scaling.type",
                      {type == "proportional" ? "linear" : type});
}

}  // namespace tw::hub

#include "import/families/config.h"

#include <cmath>

#include "support/algorithm.h"
#include "support/error.h"

namespace tw::families {
namespace {

int64_t in_range(const std::string& key, int64_t value, int64_t least) {
  if (value < least || value > kMaxCount) fail("'{}' cannot be {}", key, value);
  return value;
}

}  // namespace

Config::Config(const gguf::File& file)
    : file_(file), architecture_(file.text("general.architecture")) {}

std::string Config::key(std::string_view name) const {
  return fmt::format("{}.{}", architecture_, name);
}

const std::string& Config::read(std::string_view name) { return *read_.insert(key(name)).first; }

int64_t Config::integer(std::string_view name, std::optional<int64_t> fallback) {
  return in_range(key(name), file_.integer(read(name), fallback), 0);
}

std::string_view Config::text(std::string_view name, std::string_view fallback) {
  return file_.text(read(name), fallback);
}

int64_t Config::count(std::string_view name, std::optional<int64_t> fallback) {
  return in_range(key(name), integer(name, fallback), 1);
}

double Config::factor(std::string_view name, std::optional<double> fallback) {
  const double value = file_.real(read(name), fallback);
  if (!std::isfinite(value) || value < 0) fail("'{}' cannot be {}", key(name), value);
  return value == 0 ? fallback.value_or(0) : value;
}

std::vector<int64_t> Config::integers(std::string_view name) {
  return map(file_.integers(read(name)),
             [&](int64_t value) { return in_range(key(name), value, 0); });
}

std::vector<int64_t> Config::per_layer(std::string_view name, int64_t layers) {
  std::vector<int64_t> values = integers(name);
  if (values.size() == 1) values.resize(static_cast<size_t>(layers), values[0]);
  if (std::ssize(values) != layers)
    fail("'{}' has {} entries for {} layers", key(name), values.size(), layers);
  return values;
}

std::vector<std::string> Config::unapplied_keys() const {
  std::map<std::string, double> harmless_values = {{key("attention.causal"), 1},
                                                   {key("expert_group_count"), 1},
                                                   {key("rope.scaling.yarn_beta_fast"), 32},
                                                   {key("rope.scaling.yarn_beta_slow"), 1},
                                                   {key("rope.scaling.yarn_ext_factor"), 1},
                                                   {key("rope.scaling.yarn_attn_factor"), 1}};
  for (const char* name :
       {"attn_logit_softcapping", "final_logit_softcapping", "attention.clamp_kqv",
        "attention.max_alibi_bias", "attention.temperature_scale", "rope.scaling.alpha",
        "rope.scaling.yarn_log_multiplier", "swiglu_clamp", "swiglu_clamp_exp",
        "nextn_predict_layers", "decision.block_count", "expert_count"})
    harmless_values[key(name)] = 0;
  for (const char* name :
       {"normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces"})
    harmless_values[fmt::format("tokenizer.ggml.{}", name)] = 0;
  return filter(file_.keys(), [&](const std::string& own) {
    if (own.starts_with("prism.") || own == "tokenizer.ggml.suppress_tokens") return true;
    if (read_.contains(own)) return false;
    if (own == key("hidden_activation"))
      return !contains<std::string_view>({"silu", "swish", "swiglu"}, file_.text(own));
    const auto is_harmful = [&](double value) { return value != harmless_values.at(own); };
    return harmless_values.contains(own) && std::ranges::any_of(file_.reals(own), is_harmful);
  });
}

}  // namespace tw::families

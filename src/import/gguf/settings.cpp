#include "import/gguf/settings.h"

#include <cmath>

#include "import/gguf/formats.h"
#include "ops/quantized/packed_matrix.h"

namespace tw::gguf {
namespace {

constexpr int64_t kMaxCount = int64_t{1} << 30;
constexpr int64_t kMaxHeadSize = 4096;

struct ModelFamily {
  std::string name;
  bool pairs_neighbours = false;
  bool normalizes_heads = false;
  std::string final_norm = "output_norm";
};

const std::vector<ModelFamily>& architectures() {
  static const std::vector<ModelFamily> all = {{"llama", true},
                                               {"qwen2"},
                                               {"qwen3", false, true},
                                               {"granite", true},
                                               {"lfm2", false, true, "token_embd_norm"}};
  return all;
}

/// The keys that start with the architecture's name.
class SettingKeys {
 public:
  SettingKeys(const File& file, std::string prefix) : file_(file), prefix_(std::move(prefix)) {}

  std::string key(std::string_view name) const { return fmt::format("{}.{}", prefix_, name); }
  int64_t integer(std::string_view name, int64_t fallback) const {
    return file_.integer(key(name), fallback);
  }
  std::string_view text(std::string_view name, std::string_view fallback) const {
    return file_.text(key(name), fallback);
  }

  int64_t count(std::string_view name, std::optional<int64_t> fallback = {}) const {
    return checked(name, file_.integer(key(name), fallback), 1);
  }

  std::vector<int64_t> per_layer(std::string_view name, int64_t layers, int64_t least) const {
    std::vector<int64_t> values = file_.integers(key(name));
    if (values.size() == 1) values.resize(static_cast<size_t>(layers), values[0]);
    if (std::ssize(values) != layers)
      fail("'{}' has {} entries for {} layers", key(name), values.size(), layers);
    return map(values, [&](int64_t value) { return checked(name, value, least); });
  }

  /// Zero stands for the fallback too.
  double factor(std::string_view name, std::optional<double> fallback = {}) const {
    const double value = file_.real(key(name), fallback);
    if (!std::isfinite(value) || value < 0) fail("'{}' cannot be {}", key(name), value);
    return value == 0 ? fallback.value_or(0) : value;
  }

 private:
  int64_t checked(std::string_view name, int64_t value, int64_t least) const {
    if (value < least || value > kMaxCount) fail("'{}' cannot be {}", key(name), value);
    return value;
  }

  const File& file_;
  std::string prefix_;
};

/// The keys that would change the results, but which we do not apply.
std::vector<std::string> unapplied_keys(const File& file, const SettingKeys& keys) {
  std::map<std::string, double> harmless_values = {{keys.key("rope.scaling.yarn_beta_fast"), 32},
                                                   {keys.key("rope.scaling.yarn_beta_slow"), 1},
                                                   {keys.key("rope.scaling.yarn_ext_factor"), 1},
                                                   {keys.key("rope.scaling.yarn_attn_factor"), 1}};
  for (const char* name :
       {"attn_logit_softcapping", "final_logit_softcapping", "attention.clamp_kqv",
        "attention.max_alibi_bias", "attention.temperature_scale", "rope.scaling.alpha",
        "rope.scaling.yarn_log_multiplier", "swiglu_clamp", "nextn_predict_layers",
        "decision.block_count"})
    harmless_values[keys.key(name)] = 0;
  for (const char* name :
       {"normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces"})
    harmless_values[fmt::format("tokenizer.ggml.{}", name)] = 0;
  return filter(file.keys(), [&](const std::string& key) {
    if (key.starts_with("prism.") || key == "tokenizer.ggml.suppress_tokens") return true;
    if (key == keys.key("hidden_activation"))
      return !contains<std::string_view>({"silu", "swish", "swiglu"}, file.text(key));
    const auto is_harmful = [&](double value) { return value != harmless_values.at(key); };
    return harmless_values.contains(key) && std::ranges::any_of(file.reals(key), is_harmful);
  });
}

void require_support(const File& file, const std::string& architecture) {
  std::vector<std::string> blockers;
  const auto names = map(architectures(), [](const ModelFamily& each) { return each.name; });
  if (!contains(names, architecture)) {
    blockers.push_back(fmt::format("the architecture '{}' is not supported (these are: {})",
                                   architecture, join(names)));
  }
  std::map<std::uint32_t, std::string_view> examples;
  for (const auto& [name, tensor] : file.tensors()) {
    if (find_format(tensor.type) == nullptr) examples.emplace(tensor.type, name);
  }
  for (const auto& [type, name] : examples) {
    blockers.push_back(
        fmt::format("the tensor type {}, as of '{}', is not supported (these are: {})",
                    type_name(type), name, join(format_names())));
  }
  const SettingKeys keys(file, architecture);
  if (keys.integer("expert_count", 0) > 0)
    blockers.emplace_back("mixtures of experts are not supported");
  if (keys.integer("attention.causal", 1) == 0)
    blockers.emplace_back("attention that is not causal is not supported");
  if (architecture == "lfm2" && keys.integer("attention.sliding_window", 0) > 0)
    blockers.emplace_back("sliding windows are not supported");
  if (file.integer("split.count", 1) > 1)
    blockers.emplace_back("it is one part of a split model. Merge the parts with llama-gguf-split");
  if (const std::vector<std::string> found = unapplied_keys(file, keys); !found.empty())
    blockers.push_back("these keys change the results, and are not supported: " + join(found));
  if (!blockers.empty()) throw Error(join(blockers, "; "));
}

RotarySettings read_rotary(const SettingKeys& keys, const Settings& model) {
  const std::string_view scaling = keys.text("rope.scaling.type", "linear");
  if (!contains<std::string_view>({"none", "linear", "yarn", "longrope"}, scaling))
    fail("the RoPE scaling '{}' is not supported (these are: linear, yarn, longrope)", scaling);
  if (const int64_t turned = keys.count("rope.dimension_count", model.head_size);
      turned != model.head_size || turned % 2 != 0) {
    fail("RoPE must turn all of a head in pairs, but turns {} features of {}", turned,
         model.head_size);
  }
  const RotaryOptions options{
      // Granite can go without.
      .is_used = model.architecture != "granite" || keys.integer("rope.scaling.finetuned", 1) != 0,
      .base = keys.factor("rope.freq_base", 10000),
      .is_yarn = scaling == "yarn",
      .magnitude = keys.factor("rope.scaling.attn_factor", 1),
      .original_context =
          keys.count("rope.scaling.original_context_length", keys.count("context_length"))};
  RotarySettings rotary{options, "rope_freqs.weight"};
  if (scaling != "none")
    rotary.stretch = keys.factor("rope.scaling.factor", keys.factor("rope.scale_linear", 1));
  if (scaling == "longrope") {
    rotary.divisors = model.context > rotary.original_context ? "rope_factors_long.weight"
                                                              : "rope_factors_short.weight";
  }
  return rotary;
}

void read_layers(const File& file, const SettingKeys& keys, Settings& model) {
  const int64_t layers = file.integer(keys.key("block_count"));
  if (layers < 0 || layers > std::ssize(file.tensors()))
    fail("a file of {} tensors cannot have {} layers", file.tensors().size(), layers);
  model.hidden_widths = keys.per_layer("feed_forward_length", layers, 1);
  const bool convolves = model.architecture == "lfm2";
  const bool shares_heads = file.has(keys.key("attention.head_count_kv"));
  model.cache_heads = keys.per_layer(
      shares_heads ? "attention.head_count_kv" : "attention.head_count", layers, convolves ? 0 : 1);
  for (const int64_t heads : model.cache_heads) {
    if (heads > 0 && model.heads % heads != 0)
      fail("{} heads of queries cannot share {} heads of keys and values", model.heads, heads);
  }
  if (convolves) model.convolution_taps = keys.count("shortconv.l_cache");
  if (model.convolution_taps > kMaxConvolutionTaps)
    fail("a short convolution has {} taps, and the limit is {}", model.convolution_taps,
         kMaxConvolutionTaps);
}

}  // namespace

Settings read_settings(const File& file, std::optional<int64_t> context) {
  Settings model{.architecture = std::string(file.text("general.architecture"))};
  require_support(file, model.architecture);
  const ModelFamily& family =
      *std::ranges::find(architectures(), model.architecture, &ModelFamily::name);
  const SettingKeys keys(file, model.architecture);
  model.context = context.value_or(keys.count("context_length"));
  if (model.context < 1 || model.context > kMaxCount)
    fail("the context must be from 1 to {} tokens, but is {}", kMaxCount, model.context);
  const auto embedding = file.tensors().find("token_embd.weight");
  if (embedding == file.tensors().end()) fail("the file has no tensor 'token_embd.weight'");
  model.vocabulary = embedding->second.dims[0];
  model.width = keys.count("embedding_length");
  if (model.width % kPanel != 0)
    fail("the embedding length must be a multiple of {}, but is {}", kPanel, model.width);
  model.heads = keys.count("attention.head_count");
  model.head_size = keys.count("attention.key_length", model.width / model.heads);
  if (model.head_size < 2 || model.head_size > kMaxHeadSize)
    fail("a head must have from 2 to {} features, but has {}", kMaxHeadSize, model.head_size);
  if (keys.count("attention.value_length", model.head_size) != model.head_size)
    fail("keys and values of different lengths are not supported");
  read_layers(file, keys, model);
  model.normalizes_heads = family.normalizes_heads;
  model.final_norm = family.final_norm;
  model.epsilon = keys.factor("attention.layer_norm_rms_epsilon");
  model.rotary = read_rotary(keys, model);
  model.rotary.pairs_neighbours = family.pairs_neighbours;
  model.embedding_scale = keys.factor("embedding_scale", 1);
  model.attention_scale =
      keys.factor("attention.scale", 1 / std::sqrt(static_cast<double>(model.head_size)));
  model.residual_scale = keys.factor("residual_scale", 1);
  model.logit_scale = 1 / keys.factor("logit_scale", 1);
  return model;
}

}  // namespace tw::gguf

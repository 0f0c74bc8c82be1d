#include "import/families/settings.h"

#include "import/families/families.h"
#include "import/gguf/formats.h"

namespace tw::families {
namespace {

constexpr int64_t kMaxHeadSize = 4096;

void require_support(const gguf::File& file, const std::string& architecture) {
  std::vector<std::string> blockers;
  const auto names = map(all_families(), [](const auto& family) { return family.first; });
  if (!contains(names, architecture)) {
    blockers.push_back(fmt::format("the architecture '{}' is not supported (these are: {})",
                                   architecture, join(names)));
  }
  std::map<std::uint32_t, std::string_view> examples;
  for (const auto& [name, tensor] : file.tensors()) {
    if (gguf::find_format(tensor.type) == nullptr) examples.emplace(tensor.type, name);
  }
  for (const auto& [type, name] : examples) {
    blockers.push_back(
        fmt::format("the tensor type {}, as of '{}', is not supported (these are: {})",
                    gguf::type_name(type), name, join(gguf::format_names())));
  }
  if (!blockers.empty()) throw Error(join(blockers, "; "));
}

void read_heads(Config& config, Settings& model) {
  model.heads = config.count("attention.head_count");
  model.head_size = config.count("attention.key_length", model.width / model.heads);
  if (model.head_size < 2 || model.head_size > kMaxHeadSize)
    fail("a head must have from 2 to {} features, but has {}", kMaxHeadSize, model.head_size);
  if (config.count("attention.value_length", model.head_size) != model.head_size)
    fail("keys and values of different lengths are not supported");
  const bool shares_heads = config.has("attention.head_count_kv");
  model.cache_heads = config.per_layer(
      shares_heads ? "attention.head_count_kv" : "attention.head_count", model.layers);
  for (const int64_t heads : model.cache_heads) {
    if (heads > 0 && model.heads % heads != 0)
      fail("{} heads of queries cannot share {} heads of keys and values", model.heads, heads);
  }
  model.attention_tile =
      tokens_per_tile(model.heads / std::ranges::max(concat(model.cache_heads, {1})));
}

}  // namespace

Settings read_settings(const gguf::File& file, std::optional<int64_t> context) {
  if (file.has("adapter.type")) fail("it is an adapter. Give it as `lora`, beside its model");
  if (file.text("general.architecture", "") == "clip")
    fail("it is a projector. Give it as `projector`, beside its model");
  Config config(file);
  Settings model{.architecture = config.architecture()};
  require_support(file, model.architecture);
  const int64_t trained = config.count("context_length");
  model.context = context.value_or(trained);
  if (model.context < 1 || model.context > kMaxCount)
    fail("the context must be from 1 to {} tokens, but is {}", kMaxCount, model.context);
  model.is_context_long =
      model.context > config.count("rope.scaling.original_context_length", trained);
  const auto embedding = file.tensors().find("token_embd.weight");
  if (embedding == file.tensors().end()) fail("the file has no tensor 'token_embd.weight'");
  model.vocabulary = embedding->second.dims[0];
  model.width = config.count("embedding_length");
  model.layers = config.integer("block_count");
  if (model.layers > std::ssize(file.tensors()))
    fail("a file of {} tensors cannot have {} layers", file.tensors().size(), model.layers);
  // A model whose layers all have experts may go without.
  model.hidden_widths = config.has("feed_forward_length") || !config.has("expert_count")
                            ? config.per_layer("feed_forward_length", model.layers)
                            : std::vector<int64_t>(model.layers);
  read_heads(config, model);
  return model;
}

}  // namespace tw::families

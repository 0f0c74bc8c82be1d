#include "import/families/decoder.h"

#include "import/families/families.h"

namespace tw::families {

const std::vector<std::pair<std::string, Forward>>& all_families() {
  static const std::vector<std::pair<std::string, Forward>> all = {
      {"llama", llama},       {"qwen2", qwen},         {"qwen3", qwen},      {"qwen3moe", qwen},
      {"qwen3vl", qwen},      {"qwen3vlmoe", qwen},    {"qwen35", qwen35},   {"qwen35moe", qwen35},
      {"granite", granite},   {"granitemoe", granite}, {"lfm2", lfm2},       {"lfm2moe", lfm2},
      {"mistral3", mistral3}, {"phi3", phi3},          {"smollm3", smollm3}, {"gemma3", gemma3},
      {"gemma4", gemma4},     {"gpt-oss", gpt_oss}};
  return all;
}

Graph import_decoder(const gguf::File& file, const Settings& settings,
                     const std::vector<gguf::File>& adapters) {
  Decoder model(file, settings, adapters);
  for (const auto& [name, forward] : all_families()) {
    if (name == settings.architecture) model.graph.output("logits", forward(model));
  }
  model.weights.require_all_used();
  model.adapters.require_all_used();
  if (const std::vector<std::string> found = model.config.unapplied_keys(); !found.empty())
    fail("these keys change the results, and are not supported: {}", join(found));
  return std::move(model.graph).finish();
}

}  // namespace tw::families

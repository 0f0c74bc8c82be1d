#include "convert.h"
#include "llm/language_model.h"
#include "tilewright/language.h"

namespace tilewright {
namespace {

const tw::llm::LanguageModel& model_of(const LanguageModel& face) {
  return Access::unwrap<tw::llm::LanguageModel>(face);
}

tw::llm::GenerationOptions to_generation_options(const GenerationOptions& given) {
  return {given.max_tokens,
          {given.temperature, given.top_k, given.top_p, given.min_p, given.seed},
          given.json};
}

}  // namespace

Tokens Session::tokens() const {
  return guarded([&] { return Access::unwrap<tw::llm::Session>(*this).tokens(); });
}

Array Session::feed(const Tokens& tokens) {
  return guarded([&] { return to_array(Access::unwrap<tw::llm::Session>(*this).feed(tokens)); });
}

LanguageModel::LanguageModel(const std::filesystem::path& path, const LanguageOptions& options) {
  guarded([&] {
    const tw::Options own{
        .target = options.target, .threads = options.threads, .context = options.context};
    Access::fill(*this, std::make_shared<tw::llm::LanguageModel>(path, own));
  });
}

std::int64_t LanguageModel::context() const {
  return guarded([&] { return model_of(*this).settings().context; });
}

Tokens LanguageModel::tokenize(const std::string& text, std::optional<bool> add_bos,
                               bool special) const {
  return guarded([&] { return model_of(*this).tokenizer().encode({{text, special}}, add_bos); });
}

std::string LanguageModel::detokenize(const Tokens& tokens) const {
  return guarded([&] { return model_of(*this).tokenizer().decode(tokens); });
}

Session LanguageModel::session() const {
  return guarded([&] {
    return Access::wrap<Session>(std::make_shared<tw::llm::Session>(model_of(*this).session()));
  });
}

std::string LanguageModel::generate(const std::string& prompt,
                                    const GenerationOptions& options) const {
  return guarded([&] {
    return model_of(*this).generate(prompt, to_generation_options(options)).rest(options.stream);
  });
}

std::string LanguageModel::chat(const std::vector<Message>& messages,
                                const GenerationOptions& options) const {
  const auto convert = [](const Message& each) {
    return tw::llm::ChatMessage{each.role, each.content};
  };
  return guarded([&] {
    return model_of(*this)
        .chat(tw::map(messages, convert), to_generation_options(options))
        .rest(options.stream);
  });
}

Array LanguageModel::embed(const std::string& text) const {
  return guarded([&] { return to_array(model_of(*this).embed(text)); });
}

}  // namespace tilewright

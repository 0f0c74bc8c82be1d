#include "convert.h"
#include "llm/language_model.h"
#include "tilewright/language.h"

namespace tilewright {
namespace {

const tw::llm::LanguageModel& model_of(const LanguageModel& face) {
  return Access::unwrap<tw::llm::LanguageModel>(face);
}

using tw::llm::Json;
using tw::llm::parse_json;

tw::llm::GenerationOptions to_generation_options(const GenerationOptions& given) {
  tw::llm::GenerationOptions options{
      .max_tokens = given.max_tokens,
      .sampling = {given.temperature, given.top_k, given.top_p, given.min_p, given.seed,
                   given.repetition_penalty, given.presence_penalty, given.frequency_penalty,
                   given.logit_bias},
      .format = {given.json, {}, given.grammar, given.regex},
      .stop = given.stop,
      .logprobs = given.logprobs,
      .speculates = given.speculate,
      .lora = given.lora};
  if (given.fresh_seed) options.sampling.seed.reset();
  if (given.schema) options.format.schema = parse_json(*given.schema, "the schema");
  return options;
}

Json to_message(const Message& given) {
  Json message = {{"role", given.role},
                  {"content", tw::llm::content_of(given.images.size(), given.content)}};
  for (const auto& [id, name, arguments] : given.tool_calls)
    message["tool_calls"].push_back(
        tw::llm::to_json({id, name, parse_json(arguments, "a call's arguments")}));
  if (!given.tool_call_id.empty()) message["tool_call_id"] = given.tool_call_id;
  return message;
}

tw::llm::Chat to_chat(const Conversation& given) {
  tw::llm::Chat chat{tw::map(given.messages, to_message),
                     parse_json(given.tools, "the list of tools"),
                     parse_json(given.variables, "the object of variables"), given.tool_choice};
  for (const Message& message : given.messages)
    chat.pictures = tw::concat(std::move(chat.pictures), message.images);
  return chat;
}

Reply to_reply(const tw::llm::Reply& own) {
  const auto to_call = [](const tw::llm::ToolCall& call) {
    return ToolCall{call.id, call.name, call.arguments.dump()};
  };
  const auto to_logprob = [](const tw::llm::ScoredToken& score) {
    const auto to_pair = [](const tw::llm::TokenChance& each) {
      return std::pair(each.token, each.logprob);
    };
    return Logprob{score.token, score.logprob, tw::map(score.likeliest, to_pair)};
  };
  return {own.text,
          own.answer,
          own.thoughts,
          tw::map(own.calls, to_call),
          tw::map(own.scores, to_logprob),
          std::string(finish_name(own.finish)),
          {own.usage.prompt_tokens, own.usage.completion_tokens, own.usage.cached_tokens}};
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
    const tw::llm::LanguageSettings settings{
        options.draft,
        options.cache_bytes,
        {options.quantize, options.cache_type, options.projector, {}, options.chat_template},
        {options.lora.begin(), options.lora.end()},
        options.image_tokens};
    Access::fill(*this, std::make_shared<tw::llm::LanguageModel>(path, own, settings));
  });
}

std::int64_t LanguageModel::context() const {
  return guarded([&] { return model_of(*this).context(); });
}

Tokens LanguageModel::tokenize(const std::string& text, std::optional<bool> add_bos,
                               bool special) const {
  return guarded([&] { return model_of(*this).tokenizer().encode({text, special}, add_bos); });
}

std::string LanguageModel::detokenize(const Tokens& tokens) const {
  return guarded([&] { return model_of(*this).tokenizer().decode(tokens); });
}

Session LanguageModel::session() const {
  return guarded([&] {
    return Access::wrap<Session>(std::make_shared<tw::llm::Session>(model_of(*this).session()));
  });
}

Session LanguageModel::session(const std::string& lora) const {
  return guarded([&] {
    return Access::wrap<Session>(std::make_shared<tw::llm::Session>(model_of(*this).session(lora)));
  });
}

std::string LanguageModel::generate(const std::string& prompt,
                                    const GenerationOptions& options) const {
  return complete(prompt, options).text;
}

std::string LanguageModel::chat(const std::vector<Message>& messages,
                                const GenerationOptions& options) const {
  return reply({messages}, options).text;
}

Reply LanguageModel::complete(const std::string& prompt, const GenerationOptions& options) const {
  return guarded([&] {
    const tw::llm::LanguageModel& model = model_of(*this);
    return to_reply(
        model.generate(model.encode(prompt), to_generation_options(options)).rest(options.stream));
  });
}

Reply LanguageModel::reply(const Conversation& conversation,
                           const GenerationOptions& options) const {
  return guarded([&] {
    return to_reply(model_of(*this)
                        .chat(to_chat(conversation), to_generation_options(options))
                        .rest(options.stream));
  });
}

std::string LanguageModel::render(const Conversation& conversation) const {
  return guarded([&] { return model_of(*this).render(to_chat(conversation)); });
}

void LanguageModel::export_to(const std::filesystem::path& folder,
                              const ExportOptions& options) const {
  guarded([&] {
    const tw::Compiled& compiled = model_of(*this).compiled();
    tw::export_to(*compiled.source, compiled.options, folder, {options.targets, options.name});
  });
}

Array LanguageModel::embed(const std::string& text) const {
  return guarded([&] { return to_array(model_of(*this).embed(text)); });
}

}  // namespace tilewright

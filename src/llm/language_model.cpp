#include "llm/language_model.h"

#include <future>

#include "llm/serve/draft_model.h"

namespace tw::llm {
namespace {

Pooling pooling_of(int64_t type) {
  constexpr int64_t kFirst = 2;
  constexpr int64_t kLast = 3;
  return type == kFirst ? Pooling::First : type == kLast ? Pooling::Last : Pooling::Mean;
}

void check_given_template(const std::string& source) {
  if (source.find('{') == std::string::npos)
    fail("the chat template must be the text of one, not a path or a name such as '{:.80}'",
         source);
  ChatTemplate(source, {});
}

}  // namespace

LanguageModel::LanguageModel(const std::string& path, const Options& options,
                             const LanguageSettings& settings) {
  const auto source = std::make_shared<const CheckpointSource>(path, settings.quantize);
  const std::string context = fmt::format("cannot run '{}'", path);
  in_context(context, [&] {
    usual_template_ = settings.chat_template.value_or(std::string(source->chat_template()));
    template_for_tools_ = settings.chat_template.value_or(std::string(source->chat_template(true)));
  });
  // The file's own template may be of no use to us, and the rest of the model still is.
  if (settings.chat_template) check_given_template(usual_template_);
  auto loading = std::async(std::launch::async | std::launch::deferred, [&] {
    return source->tokenizer(usual_template_ + template_for_tools_);
  });
  compiled_ = compile(source, options);
  const families::Settings model = source->settings(options);
  in_context(context, [&] {
    pooling_ = pooling_of(source->file().integer(model.architecture + ".pooling_type", 0));
    if (auto tokenizer = loading.get())
      lexicon_ = std::make_shared<Lexicon>(std::move(tokenizer), model.vocabulary);
  });
  SchedulerOptions scheduling{.cache_bytes = settings.cache_bytes};
  // A larger model has larger pages, and should keep as many texts.
  int64_t size = 0;
  for (const gguf::FilePart& part : source->file().parts()) size += std::ssize(part.bytes.view);
  scheduling.kept_bytes = std::max(scheduling.kept_bytes, size);
  if (settings.draft)
    scheduling.guesser = load_draft(*settings.draft, options, settings.cache_bytes);
  scheduler_ = std::make_shared<Scheduler>(compiled_.model, model, std::move(scheduling));
  if (options.context > scheduler_->context())
    fail("a cache of {} bytes holds {} tokens, which is less than the context",
         *settings.cache_bytes, scheduler_->context());
}

Guesser LanguageModel::load_draft(const std::string& path, const Options& options,
                                  std::optional<int64_t> cache_bytes) const {
  const LanguageModel draft(path, {.target = options.target, .threads = options.threads},
                            {.cache_bytes = cache_bytes});
  // Models of one family often differ in a few added tokens at the end.
  const int64_t most = std::min(lexicon().size(), draft.lexicon().size());
  int64_t shared = 0;
  for (Token token = 0; token < most; ++token)
    shared += tokenizer().name(token) == draft.tokenizer().name(token) ? 1 : 0;
  if (shared < most - most / 50)
    fail("the draft '{}' must have the model's tokens, but only {} of {} are the same", path,
         shared, most);
  return guess_with_draft(draft.scheduler_, most);
}

const Lexicon& LanguageModel::lexicon() const {
  if (!lexicon_) fail("this file has no tokeniser. Feed tokens to a session instead");
  return *lexicon_;
}

void LanguageModel::refuse_if_too_long(size_t bytes) const {
  if (bytes / tokenizer().longest_token() > static_cast<size_t>(context()))
    throw ContextFull(
        fmt::format("the text has {} bytes, but the context holds {} tokens", bytes, context()));
}

Tokens LanguageModel::encode(const std::string& text) const {
  refuse_if_too_long(text.size());
  return tokenizer().encode({text});
}

Generation LanguageModel::generate(const Tokens& prompt, const GenerationOptions& options) const {
  return {scheduler_, lexicon(), prompt, options, form_of_completion(options.format)};
}

const std::string& LanguageModel::template_source(bool for_tools) const {
  return for_tools ? template_for_tools_ : usual_template_;
}

ChatTemplate LanguageModel::chat_template(bool for_tools) const {
  if (template_source(for_tools).empty())
    fail("this model has no chat template. Give it one, or use generate");
  return {template_source(for_tools), tokenizer().named_tokens()};
}

bool LanguageModel::reads(const std::string& variable) const {
  return chat_template(false).reads(variable) || chat_template(true).reads(variable);
}

bool LanguageModel::shows_calls() const {
  return template_for_tools_.find("tool_calls") != std::string::npos;
}

Chat LanguageModel::with_calls_shown(Chat chat) const {
  if (shows_calls()) return chat;
  const CallFormat& format = call_format_of(template_for_tools_, tokenizer());
  for (Json& message : chat.messages) {
    if (!message.contains("tool_calls") || !message["content"].is_string()) continue;
    for (Json& call : message["tool_calls"]) {
      Json& function = call["function"];
      if (!function["name"].is_string()) fail("a call of a tool needs a name");
      message["content"].get_ref<std::string&>() +=
          format.opener + format.before_name + function["name"].get<std::string>() +
          format.before_arguments + dump_json(function["arguments"]) + format.after_arguments +
          format.closer;
    }
  }
  return chat;
}

std::string LanguageModel::render(const Chat& chat) const {
  return join(map(chat_template(!chat.tools.empty()).render(chat),
                  [](const Passage& each) { return each.text; }),
              "");
}

Generation LanguageModel::chat(const Chat& chat, const GenerationOptions& options) const {
  const bool has_tools = !chat.tools.empty();
  const ChatTemplate own = chat_template(has_tools);
  if (has_tools && !own.reads("tools") && !shows_calls())
    fail("this model's chat template has no place for tools");
  const std::vector<Passage> prompt = own.render(chat);
  size_t bytes = 0;
  for (const Passage& passage : prompt) bytes += passage.text.size();
  refuse_if_too_long(bytes);
  return {scheduler_, lexicon(), tokenizer().encode_chat(prompt), options,
          form_of_reply(options.format, chat, prompt, template_source(has_tools), tokenizer())};
}

Ticket<Embedding> LanguageModel::start_embedding(const Tokens& tokens) const {
  scheduler_->check_text(tokens);
  return {scheduler_, std::make_shared<Embedding>(tokens, pooling_)};
}

Tensor LanguageModel::embed(const std::string& text) const {
  const Ticket<Embedding> ticket = start_embedding(encode(text));
  ticket.wait();
  return ticket->vector();
}

}  // namespace tw::llm

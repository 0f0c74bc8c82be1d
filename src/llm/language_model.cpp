#include "llm/language_model.h"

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
  CheckpointOptions parts = settings.checkpoint;
  for (const auto& [name, adapter] : settings.lora) {
    if (name.empty()) fail("an adapter's name cannot be empty");
    adapter_names_.push_back(name);
    parts.adapters.push_back(adapter);
    parts.are_adapters_named |= name != kUsualAdapter;
  }
  const auto source = std::make_shared<const CheckpointSource>(path, parts);
  if (source->tower())
    pictures_ = std::make_shared<PictureReader>(source, options, settings.image_tokens);
  const std::string context = fmt::format("cannot run '{}'", path);
  in_context(context, [&] {
    usual_template_ = source->chat_template();
    template_for_tools_ = source->chat_template(true);
  });
  // The file's own template may be of no use to us, and the rest of the model still is.
  if (parts.chat_template) check_given_template(usual_template_);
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
  for (const bool for_tools : {false, true}) {
    const auto parse = [text = template_source(for_tools), own = lexicon_] {
      return ChatTemplate(text, own->tokenizer()->named_tokens());
    };
    templates_[for_tools ? 1 : 0] = std::async(std::launch::deferred, parse);
  }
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
  if (!lexicon_)
    fail(
        "this model has no tokeniser, which in a folder is tokenizer.json. Feed tokens to a "
        "session instead");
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
  return {scheduler_,
          lexicon(),
          {.tokens = prompt, .adapter = adapter_named(options.lora)},
          options,
          form_of_completion(options.format)};
}

const std::string& LanguageModel::template_source(bool for_tools) const {
  return for_tools ? template_for_tools_ : usual_template_;
}

const ChatTemplate& LanguageModel::chat_template(bool for_tools) const {
  if (template_source(for_tools).empty())
    fail("this model has no chat template. Give it one, or use generate");
  lexicon();
  return templates_[for_tools ? 1 : 0].get();
}

int64_t LanguageModel::adapter_named(const std::optional<std::string>& name) const {
  const size_t index = index_of(adapter_names_, name.value_or(kUsualAdapter));
  if (index < adapter_names_.size()) return static_cast<int64_t>(index) + 1;
  if (name && !name->empty())
    fail("there is no adapter '{:.80}' (these are loaded: {})", *name,
         adapter_names_.empty() ? "none" : join(adapter_names_));
  return 0;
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
  if (!chat.pictures.empty() && !pictures_)
    fail("this model takes no pictures. A GGUF file needs its projector for that");
  const int64_t adapter = adapter_named(options.lora);
  const ChatTemplate& own = chat_template(has_tools);
  if (has_tools && !own.reads("tools") && !shows_calls())
    fail("this model's chat template has no place for tools");
  const std::vector<Passage> passages = own.render(chat);
  size_t bytes = 0;
  for (const Passage& passage : passages) bytes += passage.text.size();
  refuse_if_too_long(bytes);
  const ReplyForm form =
      form_of_reply(options.format, chat, passages, template_source(has_tools), tokenizer());
  Prompt prompt = chat.pictures.empty()
                      ? Prompt{tokenizer().encode_chat(passages)}
                      : pictures_->read(passages, chat.pictures, tokenizer(), *scheduler_);
  prompt.adapter = adapter;
  return {scheduler_, lexicon(), prompt, options, form};
}

Ticket<Embedding> LanguageModel::start_embedding(const Tokens& tokens,
                                                 const std::optional<std::string>& lora) const {
  scheduler_->check_text(tokens);
  return {scheduler_, std::make_shared<Embedding>(
                          Prompt{.tokens = tokens, .adapter = adapter_named(lora)}, pooling_)};
}

Tensor LanguageModel::embed(const std::string& text) const {
  const Ticket<Embedding> ticket = start_embedding(encode(text));
  ticket.wait();
  return ticket->vector();
}

}  // namespace tw::llm

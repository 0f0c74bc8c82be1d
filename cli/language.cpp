// The commands that write text with a language model.

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "commands.h"

namespace tw::cli {
namespace {

volatile std::sig_atomic_t was_interrupted = 0;

std::string without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  return std::string(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
}

std::string read_text(const std::string& path) {
  std::string text = without_byte_order_mark(map_file(path).view);
  if (!llm::is_utf8(text)) fail("'{}' is not valid UTF-8", path);
  return text;
}

llm::LanguageModel load_language_model(const CommandLine& args, bool takes_names = false) {
  llm::LanguageSettings settings = args.language;
  if (args.template_file) settings.checkpoint.chat_template = read_text(*args.template_file);
  settings.lora = read_adapters(args, takes_names);
  const ProgressWatcher watcher;
  return {args.model, args.options, settings};
}

llm::GenerationOptions read_generation_options(const CommandLine& args) {
  llm::GenerationOptions options = args.generation;
  if (args.schema_file)
    options.format.schema = llm::parse_json(read_text(*args.schema_file), "the schema");
  if (args.grammar_file) options.format.grammar = read_text(*args.grammar_file);
  return options;
}

void print_now(const std::string& piece) {
  if (std::fwrite(piece.data(), 1, piece.size(), stdout) == piece.size() &&
      std::fflush(stdout) == 0)
    return;
  if (errno != EINTR) fail("cannot write to standard output");
}

/// Prints each piece as it comes.
llm::Reply stream(llm::Generation generation) {
  while (!generation.is_finished() && was_interrupted == 0)
    print_now(generation.next(llm::Deadline::clock::now()).text);
  print_now("\n");
  const llm::Reply& reply = generation.reply();
  if (reply.finish == llm::FinishReason::Length)
    fmt::print(stderr, "tilewright: cut off after {} tokens\n", reply.usage.completion_tokens);
  return reply;
}

class Talk {
 public:
  explicit Talk(const CommandLine& args)
      : options_(read_generation_options(args)),
        chat_{.pictures =
                  map(args.images,
                      [](const std::string& path) { return std::string(map_file(path).view); })},
        model_(load_language_model(args)) {
    if (args.system) chat_.messages.push_back({{"role", "system"}, {"content", *args.system}});
    first_turn_ = std::ssize(chat_.messages);
  }

  /// If it fails, the conversation is as it was.
  void answer(const std::string& question) {
    llm::Chat chat = chat_;
    const size_t pictures = std::ssize(chat.messages) == first_turn_ ? chat.pictures.size() : 0;
    chat.messages.push_back({{"role", "user"}, {"content", llm::content_of(pictures, question)}});
    const llm::Reply reply = stream(start_reply(chat));
    chat.messages.push_back({{"role", "assistant"}, {"content", reply.answer}});
    chat_ = chat;
  }

 private:
  /// Forgets the oldest turns if the reply has too little room. All the rest must then be computed
  /// again, so it frees half of the context at once.
  llm::Generation start_reply(llm::Chat& chat) const {
    const int64_t context = model_.context();
    for (int64_t forgotten = 0;; ++forgotten) {
      const bool has_history = std::ssize(chat.messages) > first_turn_ + 1;
      const int64_t most =
          forgotten > 0 ? context / 2 : context - std::min(options_.max_tokens, context / 4);
      try {
        llm::Generation generation = model_.chat(chat, options_);
        if (!has_history || generation.reply().usage.prompt_tokens <= most) {
          if (forgotten > 0)
            fmt::print(stderr, "tilewright: the context is full. Turns forgotten: {}\n", forgotten);
          return generation;
        }
      } catch (const llm::ContextFull&) {
        if (!has_history) throw;
      }
      chat.messages.erase(chat.messages.begin() + first_turn_,
                          chat.messages.begin() + first_turn_ + 2);
      chat.pictures.clear();
    }
  }

  llm::GenerationOptions options_;
  llm::Chat chat_;
  llm::LanguageModel model_;
  int64_t first_turn_ = 0;
};

/// From now on Ctrl-C ends a reply, or the wait for a line.
void catch_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int) { was_interrupted = 1; };
  sigaction(SIGINT, &action, nullptr);
}

bool read_question(std::string& line) {
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  while (true) {
    was_interrupted = 0;
    if (is_terminal) std::fputs("> ", stderr);
    if (std::getline(std::cin, line)) return true;
    if (was_interrupted == 0) return false;
    std::cin.clear();
    std::clearerr(stdin);
    std::fputs("\ntilewright: Ctrl-D ends the chat\n", stderr);
  }
}

}  // namespace

void generate_command(const CommandLine& args) {
  const llm::GenerationOptions options = read_generation_options(args);
  const llm::LanguageModel model = load_language_model(args);
  const std::string prompt =
      args.prompt ? *args.prompt
                  : without_byte_order_mark(std::string(std::istreambuf_iterator(std::cin), {}));
  stream(model.generate(model.encode(prompt), options));
}

void chat_command(const CommandLine& args) {
  Talk talk(args);
  if (args.prompt) {
    talk.answer(*args.prompt);
    return;
  }
  catch_interruptions();
  for (std::string line; read_question(line);) {
    try {
      if (!llm::is_utf8(line)) {
        std::fputs("tilewright: the line is not valid UTF-8\n", stderr);
      } else if (!line.empty()) {
        talk.answer(without_byte_order_mark(line));
      }
    } catch (const llm::ContextFull& error) {
      fmt::print(stderr, "tilewright: {}\n", error.what());
    }
  }
}

void serve_command(const CommandLine& args) {
  server::ServerOptions options = args.serving;
  options.speculates = args.generation.speculates;
  server::serve([&] { return load_language_model(args, true); }, options);
}

}  // namespace tw::cli

// The commands that write text with a language model.

#include <unistd.h>

#include <iostream>

#include "commands.h"
#include "llm/language_model.h"

namespace tw::cli {
namespace {

llm::LanguageModel load_language_model(const CommandLine& args) {
  const ProgressWatcher watcher;
  return {args.model, args.options};
}

bool print_now(const std::string& piece) {
  fmt::print("{}", piece);
  return std::fflush(stdout) == 0;
}

/// Prints each piece as it comes, and returns them all.
std::string stream(llm::Generation generation) {
  std::string text = generation.rest(print_now);
  if (!print_now("\n")) fail("cannot write to standard output");
  return text;
}

}  // namespace

void generate_command(const CommandLine& args) {
  const llm::LanguageModel model = load_language_model(args);
  const std::string prompt =
      args.prompt ? *args.prompt : std::string(std::istreambuf_iterator(std::cin), {});
  stream(model.generate(prompt, args.generation));
}

void chat_command(const CommandLine& args) {
  const llm::LanguageModel model = load_language_model(args);
  std::vector<llm::ChatMessage> messages;
  if (args.system) messages.push_back({"system", *args.system});
  const auto answer = [&](const std::string& question) {
    messages.push_back({"user", question});
    std::string reply = stream(model.chat(messages, args.generation));
    messages.push_back({"assistant", std::move(reply)});
  };
  if (args.prompt) {
    answer(*args.prompt);
    return;
  }
  const auto read_line = [](std::string& line) {
    if (isatty(STDIN_FILENO) != 0) std::fputs("> ", stderr);
    return static_cast<bool>(std::getline(std::cin, line));
  };
  for (std::string line; read_line(line);) {
    if (!line.empty()) answer(line);
  }
}

}  // namespace tw::cli

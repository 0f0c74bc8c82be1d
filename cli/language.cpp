#include "language.h"

#include <unistd.h>

#include <iostream>

#include "compile/show.h"
#include "engine/compile.h"
#include "llm/speed.h"
#include "support/error.h"
#include "support/progress.h"

namespace tw::cli {
namespace {

constexpr int64_t kTimedPromptTokens = 512;
constexpr int64_t kTimedGeneratedTokens = 128;

llm::LoadOptions load_options(const CommandLine& args) {
  if (!args.inputs.empty() || !args.shapes.empty() || !args.ops.empty() || !args.trace.empty())
    fail("a GGUF file takes no inputs, --shape, --op or --trace");
  return {args.target, args.threads, args.text.context};
}

llm::LanguageModel load_language_model(const CommandLine& args) {
  const ProgressWatcher watcher;
  return {args.model, load_options(args)};
}

llm::GenerationOptions generation_options(const TextArguments& text) {
  return {text.max_tokens,
          {text.temperature, text.top_k, text.top_p, text.min_p, text.seed},
          text.json};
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

void generate(const CommandLine& args) {
  const llm::LanguageModel model = load_language_model(args);
  const std::string prompt =
      args.text.prompt ? *args.text.prompt : std::string(std::istreambuf_iterator(std::cin), {});
  stream(model.generate(prompt, generation_options(args.text)));
}

void chat(const CommandLine& args) {
  const llm::LanguageModel model = load_language_model(args);
  std::vector<llm::ChatMessage> messages;
  if (args.text.system) messages.push_back({"system", *args.text.system});
  const auto answer = [&](const std::string& question) {
    messages.push_back({"user", question});
    std::string reply = stream(model.chat(messages, generation_options(args.text)));
    messages.push_back({"assistant", std::move(reply)});
  };
  if (args.text.prompt) {
    answer(*args.text.prompt);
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

void bench_language_model(const CommandLine& args) {
  const auto start = std::chrono::steady_clock::now();
  const llm::LanguageModel model = load_language_model(args);
  const std::chrono::duration<double> loading = std::chrono::steady_clock::now() - start;
  fmt::print("loaded in {:.2f} s with --threads {}\n", loading.count(),
             make_target({.threads = args.threads}).threads);
  for (const bool one_by_one : {false, true}) {
    const int64_t count =
        std::min(one_by_one ? kTimedGeneratedTokens : kTimedPromptTokens, model.settings().context);
    const llm::Speed speed =
        llm::measure_speed(model, count, one_by_one, args.seconds / 2, args.profile);
    fmt::print("{} of {} tokens: {:.1f} tokens/s\n", one_by_one ? "generation" : "prompt", count,
               speed.tokens_per_second);
    for (const llm::StepTime& step : speed.steps)
      fmt::print("{:12.2f} us per token  {}\n", step.seconds * 1e6, step.name);
  }
}

void check_language_model(const CommandLine& args) {
  fmt::print("{}", llm::describe(args.model, load_options(args)));
}

void show_language_model(const CommandLine& args) {
  const gguf::File file = gguf::read_file(args.model);
  const Graph graph = llm::build_graph(file, gguf::read_settings(file, load_options(args).context));
  const Target target = make_target({.target = args.target, .threads = args.threads});
  fmt::print("{}", tw::show(graph, target, args.stage));
}

}  // namespace tw::cli

#include "llm/language_model.h"

#include <cmath>
#include <future>

#include "cache/cache.h"
#include "engine/compile.h"
#include "graph/passes/passes.h"
#include "import/gguf/decoder.h"
#include "import/gguf/formats.h"

namespace tw::llm {
namespace {

constexpr std::string_view kTemplateKey = "tokenizer.chat_template";
/// Values of "pooling_type".
constexpr int64_t kPoolFirst = 2;
constexpr int64_t kPoolLast = 3;

std::shared_ptr<const Tokenizer> read_tokenizer(const gguf::File& file) {
  const std::string_view model = file.text("tokenizer.ggml.model", "none");
  return model == "none" || model == "no_vocab" ? nullptr : std::make_shared<Tokenizer>(file);
}

/// Names the file in any error of `work`.
template <class Work>
auto using_file(const std::string& path, const Work& work) {
  const gguf::File file = gguf::read_file(path);
  return in_context(fmt::format("cannot run '{}'", path), [&] { return work(file); });
}

}  // namespace

Graph build_graph(const gguf::File& file, const gguf::Settings& settings) {
  return optimize(gguf::import_decoder(file, settings));
}

LanguageModel::LanguageModel(const std::string& path, const LoadOptions& options) {
  const Target target = make_target({.target = options.target, .threads = options.threads});
  if (target.gpu != nullptr) fail("language models run on CPUs only, not on '{}'", target.name);
  using_file(path, [&](const gguf::File& file) {
    settings_ = gguf::read_settings(file, options.context);
    chat_template_ = file.text(kTemplateKey, "");
    pooling_ = file.integer(settings_.architecture + ".pooling_type", 0);
    auto tokenizer = std::async(std::launch::async | std::launch::deferred,
                                [&] { return read_tokenizer(file); });
    // The context is no part of the graph, but it can choose between RoPE's factors.
    decoder_ = load_module(
        digest_of_parts({"gguf", cached_digest(path, file.bytes()), settings_.rotary.divisors}),
        target, [&] { return build_module(build_graph(file, settings_), target); });
    tokenizer_ = tokenizer.get();
  });
}

const Tokenizer& LanguageModel::tokenizer() const {
  if (!tokenizer_) fail("this file has no tokeniser. Feed tokens to a session instead");
  return *tokenizer_;
}

std::shared_ptr<Session> LanguageModel::borrow_session() const {
  auto loan = idle_->borrow([&] { return std::make_unique<Session>(session()); });
  // A generation may outlive the model, so it keeps the list that its session goes back to.
  const auto give_back = [list = idle_, to_list = loan.get_deleter()](Session* used) {
    to_list(used);
  };
  return {loan.release(), give_back};
}

Generation LanguageModel::generate(const std::string& prompt,
                                   const GenerationOptions& options) const {
  return {borrow_session(), tokenizer_, tokenizer().encode({{prompt}}), options, false};
}

Generation LanguageModel::chat(const std::vector<ChatMessage>& messages,
                               const GenerationOptions& options) const {
  const Tokens prompt =
      tokenizer().encode(format_chat(messages, chat_template_, tokenizer().eos_name()));
  return {borrow_session(), tokenizer_, prompt, options, true};
}

Tensor LanguageModel::embed(const std::string& text) const {
  Tokens tokens = tokenizer().encode({{text}});
  if (const std::optional<Token> closing = tokenizer().closing_token()) tokens.push_back(*closing);
  std::vector<double> sums(static_cast<size_t>(settings_.width));
  size_t seen = 0;
  borrow_session()->read(tokens, [&](std::span<const float> state) {
    ++seen;
    if ((pooling_ == kPoolFirst && seen > 1) || (pooling_ == kPoolLast && seen < tokens.size()))
      return;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += state[i];
  });
  double squares = 0;
  for (const double sum : sums) squares += sum * sum;
  Tensor result = Tensor::uninitialized(kFloat32, {settings_.width});
  const double length = squares > 0 ? std::sqrt(squares) : 1;
  for (size_t i = 0; i < sums.size(); ++i)
    result.set(static_cast<int64_t>(i), static_cast<float>(sums[i] / length));
  return result;
}

std::string describe(const std::string& path, const LoadOptions& options) {
  return using_file(path, [&](const gguf::File& file) {
    const gguf::Settings settings = gguf::read_settings(file, options.context);
    gguf::import_decoder(file, settings);
    const std::shared_ptr<const Tokenizer> tokenizer = read_tokenizer(file);
    std::map<std::uint32_t, double> weights;
    for (const auto& [name, tensor] : file.tensors())
      weights[tensor.type] += static_cast<double>(checked_byte_size(kUInt8, tensor.dims));
    const auto share = [](const auto& entry) {
      return fmt::format("{:.2f} million in {}", entry.second / 1e6, gguf::type_name(entry.first));
    };
    const std::string_view chat = chat_family(file.text(kTemplateKey, ""));
    return fmt::format(
        "architecture: {}, {} layers of width {}\nweights: {}\ncontext: {} tokens\n"
        "vocabulary: {} tokens{}\nchat format: {}\n",
        settings.architecture, settings.cache_heads.size(), settings.width,
        join(map(weights, share)), settings.context, settings.vocabulary,
        tokenizer ? "" : ", without a tokeniser", chat.empty() ? "none that is supported" : chat);
  });
}

}  // namespace tw::llm

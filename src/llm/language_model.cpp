#include "llm/language_model.h"

#include <cmath>
#include <future>

namespace tw::llm {
namespace {

/// Values of "pooling_type".
constexpr int64_t kPoolFirst = 2;
constexpr int64_t kPoolLast = 3;

}  // namespace

LanguageModel::LanguageModel(const std::string& path, const Options& options) {
  const auto source = std::make_shared<const GgufSource>(path);
  auto tokenizer =
      std::async(std::launch::async | std::launch::deferred, [&] { return source->tokenizer(); });
  compiled_ = compile(source, options);
  in_context(fmt::format("cannot run '{}'", path), [&] {
    settings_ = source->settings(options);
    chat_template_ = source->chat_template();
    pooling_ = source->file().integer(settings_.architecture + ".pooling_type", 0);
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

}  // namespace tw::llm

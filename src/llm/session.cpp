#include "llm/session.h"

#include "import/gguf/decoder.h"
#include "ops/attention/cached_attention.h"
#include "plan/memory.h"
#include "program/program.h"
#include "support/progress.h"

namespace tw::llm {
namespace {

constexpr int64_t kFirstPages = 8;

/// Each slice along the first axis keeps its start.
void copy_into_larger(const Tensor& from, const Tensor& to) {
  const auto slices = static_cast<size_t>(from.dims()[0]);
  const size_t old_bytes = from.byte_size() / slices;
  const size_t new_bytes = to.byte_size() / slices;
  for (size_t i = 0; i < slices; ++i)
    std::copy_n(from.data() + i * old_bytes, old_bytes, to.data() + i * new_bytes);
}

}  // namespace

Session::Session(std::shared_ptr<const Model> decoder, gguf::Settings settings)
    : decoder_(std::move(decoder)), settings_(std::move(settings)) {}

void Session::check_text(const Tokens& tokens, int64_t earlier) const {
  if (tokens.empty()) fail("there are no tokens to feed: a prompt must have at least one");
  check_tokens(tokens, settings_.vocabulary);
  if (earlier + std::ssize(tokens) > settings_.context) {
    fail("the text has {} tokens, but the context holds {}", earlier + std::ssize(tokens),
         settings_.context);
  }
}

Tensor Session::feed(const Tokens& tokens) {
  check_text(tokens, std::ssize(tokens_));
  return run(tokens);
}

Tensor Session::resume(const Tokens& text) {
  check_text(text, 0);
  const int64_t shared = std::ranges::mismatch(text, tokens_).in1 - text.begin();
  rewind(std::min(shared, std::ssize(text) - 1));
  return run(std::span(text).subspan(tokens_.size()));
}

void Session::read(const Tokens& text, const Observer& observe) {
  check_text(text, 0);
  rewind(0);
  run(text, observe);
}

/// Goes back to the start instead, if a convolution's ring has lost what it would need.
void Session::rewind(int64_t length) {
  const int64_t taps = settings_.convolution_taps;
  if (taps > 0 && written_ - length + taps > gguf::kRingPositions) length = 0;
  if (length == 0) written_ = 0;
  tokens_.resize(static_cast<size_t>(length));
}

void Session::make_room(int64_t positions) {
  const int64_t needed = ceil_div(positions, kCachePage);
  if (needed <= pages_) return;
  const int64_t most = ceil_div(settings_.context + gguf::kTokenGroup, kCachePage);
  const int64_t pages = std::min(std::max({needed, pages_ * 3 / 2, kFirstPages}), most);
  const std::vector<Buffer> declared = slice(decoder_->inputs(), gguf::FirstState);
  const auto dims_of = [&](const Buffer& state) {
    return map(state->shape, [&](const Expr& extent) { return extent.as_int().value_or(pages); });
  };
  std::vector<int64_t> offsets = {0};
  for (const Buffer& state : declared) {
    offsets.push_back(offsets.back() +
                      round_up(checked_byte_size(state->type, dims_of(state)), kTensorAlignment));
  }
  const auto memory = std::make_shared<Tensor>(allocate_weights(offsets.back()));
  std::vector<Tensor> states;
  for (size_t i = 0; i < declared.size(); ++i) {
    states.emplace_back(declared[i]->type, dims_of(declared[i]), memory->data() + offsets[i],
                        memory);
    if (!states_.empty()) copy_into_larger(states_[i], states[i]);
  }
  states_ = std::move(states);
  pages_ = pages;
}

Tensor Session::run(std::span<const Token> tokens, const Observer& observe) {
  const auto padded = [](size_t count) {
    return count == 1 ? 1 : round_up(static_cast<int64_t>(count), gguf::kTokenGroup);
  };
  make_room(std::ssize(tokens_) + padded(tokens.size()));
  std::array<std::int32_t, gguf::kMaxTokensPerCall> batch{};
  std::array<int64_t, gguf::FirstState> scalars{};
  const Dims batch_dims = {gguf::kMaxTokensPerCall};
  std::vector<TensorView> inputs = {{kInt32, batch_dims, batch.data()}};
  while (inputs.size() < scalars.size()) inputs.push_back({kIndex, {}, &scalars[inputs.size()]});
  for (const Tensor& state : states_) inputs.push_back(TensorView::of(state));

  std::array<Tensor, 2> outputs;
  while (!tokens.empty()) {
    allow_interruption();
    const std::span part = tokens.first(std::min(tokens.size(), batch.size()));
    tokens = tokens.subspan(part.size());
    std::ranges::copy(part, batch.begin());
    scalars[gguf::Position] = std::ssize(tokens_);
    scalars[gguf::Groups] = padded(part.size()) / gguf::kTokenGroup;
    scalars[gguf::Scored] = tokens.empty() && !observe ? std::ssize(part) : 0;
    written_ = std::max(written_, std::ssize(tokens_) + padded(part.size()));
    outputs = {};
    decoder_->run(inputs, outputs, trace);
    tokens_.insert(tokens_.end(), part.begin(), part.end());
    const auto* hidden = reinterpret_cast<const float*>(outputs[gguf::Hidden].data());
    const auto width = static_cast<size_t>(settings_.width);
    for (size_t i = 0; observe && i < part.size(); ++i) observe({hidden + i * width, width});
  }
  return outputs[gguf::Logits];
}

}  // namespace tw::llm

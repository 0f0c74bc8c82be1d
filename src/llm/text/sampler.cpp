#include "llm/text/sampler.h"

#include <cmath>

#include "llm/text/chances.h"
#include "support/error.h"

namespace tw::llm {
namespace {

/// Larger ones could make a logit infinite.
constexpr double kLargestAdjustment = 1e9;

void check_sampling(const Sampling& settings, int64_t vocabulary) {
  const auto require_range = [](const char* name, double value, double least, double most) {
    if (!(value >= least && value <= most))
      fail("{} must be from {:g} to {:g}, but is {}", name, least, most, value);
  };
  if (!std::isfinite(settings.temperature) || settings.temperature < 0)
    fail("the temperature must be zero or more, but is {}", settings.temperature);
  if (settings.top_k < 0) fail("top_k must be zero or more, but is {}", settings.top_k);
  require_range("top_p", settings.top_p, 0, 1);
  require_range("min_p", settings.min_p, 0, 1);
  const double most = kLargestAdjustment;
  require_range("repetition_penalty", settings.repetition_penalty, 1 / most, most);
  require_range("presence_penalty", settings.presence_penalty, -most, most);
  require_range("frequency_penalty", settings.frequency_penalty, -most, most);
  for (const auto& entry : settings.logit_bias) {
    in_context("logit_bias", [&] { check_tokens({entry.first}, vocabulary); });
    require_range("each logit_bias", entry.second, -HUGE_VAL, most);
  }
}

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

Sampler::Sampler(const Sampling& settings, const Tokens& prompt, int64_t vocabulary)
    : settings_(settings), random_(settings.seed ? *settings.seed : fresh_seed()) {
  check_sampling(settings, vocabulary);
  if (settings.repetition_penalty == 1) return;
  for (const Token token : prompt) {
    if (token < vocabulary) times_written_[token] = 0;
  }
}

void Sampler::adjust(std::span<float> logits) const {
  for (const auto& [token, times] : times_written_) {
    double logit = penalized(logits[token], settings_.repetition_penalty);
    if (times > 0)
      logit -=
          settings_.presence_penalty + settings_.frequency_penalty * static_cast<double>(times);
    logits[token] = static_cast<float>(logit);
  }
  for (const auto& [token, bias] : settings_.logit_bias)
    logits[token] = static_cast<float>(logits[token] + bias);
}

Token Sampler::pick(std::span<const float> logits) {
  const Token best = likeliest(logits);
  if (settings_.temperature == 0) return best;
  kept_tokens_.resize(logits.size());
  kept_logits_.resize(logits.size());
  sums_.resize(logits.size() / kLogitsPerBlock + 2);
  return static_cast<Token>(
      draw_token(logits, logits[best],
                 {settings_.temperature, settings_.top_k, settings_.top_p, settings_.min_p},
                 random_(), {kept_tokens_.data(), kept_logits_.data(), sums_.data()}));
}

}  // namespace tw::llm

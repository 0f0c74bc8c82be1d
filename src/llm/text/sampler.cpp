#include "llm/text/sampler.h"

#include <cfloat>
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

std::vector<float> logits_of(const Tokens& tokens, std::span<const float> logits) {
  return map(tokens, [&](Token token) { return logits[token]; });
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
  const double penalty = settings_.repetition_penalty;
  for (const auto& [token, times] : times_written_) {
    double logit = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
    if (times > 0)
      logit -=
          settings_.presence_penalty + settings_.frequency_penalty * static_cast<double>(times);
    logits[token] = static_cast<float>(logit);
  }
  for (const auto& [token, bias] : settings_.logit_bias)
    logits[token] = static_cast<float>(logits[token] + bias);
}

Tokens Sampler::filter_tokens(std::span<const float> logits, float highest) const {
  const bool has_top_k = settings_.top_k > 0 && settings_.top_k < std::ssize(logits);
  const bool has_top_p = settings_.top_p < 1;
  double total = has_top_p && !has_top_k ? total_weight(logits, highest) : 0;
  // All the tokens below this weigh less together than what the nucleus leaves out.
  const double negligible = total * (1 - settings_.top_p) / static_cast<double>(logits.size());
  double least = std::max<double>(highest + std::log(std::min(negligible, 1.0)), -FLT_MAX);
  Tokens kept;
  const auto sort_first = [&](int64_t count) {
    count = std::min(count, std::ssize(kept));
    std::ranges::partial_sort(kept, kept.begin() + count, [&](Token a, Token b) {
      return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
    });
    return count;
  };
  const int64_t most = has_top_k ? 4 * settings_.top_k : INT64_MAX;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] < least) continue;
    kept.push_back(token);
    if (std::ssize(kept) < most) continue;
    // What is below the best so far cannot be among the best.
    kept.resize(sort_first(settings_.top_k));
    least = logits[kept.back()];
  }
  if (has_top_k) {
    kept.resize(sort_first(settings_.top_k));
    total = total_weight(logits_of(kept, logits), highest);
  }
  if (has_top_p) {
    double missing = total * settings_.top_p;
    int64_t count = 0;
    // The nucleus is usually tiny, so only as much is sorted as it turns out to need.
    for (int64_t sorted = 0; count < std::ssize(kept) && (count == 0 || missing > 0); ++count) {
      if (count == sorted) sorted = sort_first(16 * sorted + 64);
      missing -= weight_of(logits[kept[count]], highest);
    }
    kept.resize(count);
  }
  const double lowest = highest + std::log(settings_.min_p);
  return filter(std::move(kept), [&](Token token) { return logits[token] >= lowest; });
}

Token Sampler::pick(std::span<const float> logits) {
  const Token best = likeliest(logits);
  if (settings_.temperature == 0) return best;
  // The standard fixes the generator's numbers, but not those of its distributions.
  const double share = std::ldexp(static_cast<double>(random_() >> 11), -53);
  const auto draw = [&](std::span<const float> among) {
    return static_cast<Token>(locate_weight(among, logits[best], settings_.temperature, share));
  };
  if (settings_.top_k == 0 && settings_.top_p == 1 && settings_.min_p == 0) return draw(logits);
  const Tokens kept = filter_tokens(logits, logits[best]);
  return kept[draw(logits_of(kept, logits))];
}

}  // namespace tw::llm

#include "llm/text/sampler.h"

#include <cmath>

#include "support/error.h"

namespace tw::llm {

Sampler::Sampler(const Sampling& settings) : settings_(settings), random_(settings.seed) {
  if (!std::isfinite(settings.temperature) || settings.temperature < 0)
    fail("the temperature must be zero or more, but is {}", settings.temperature);
  if (settings.top_k < 0) fail("top_k must be zero or more, but is {}", settings.top_k);
  for (const auto& [name, value] :
       {std::pair("top_p", settings.top_p), {"min_p", settings.min_p}}) {
    if (!(value >= 0 && value <= 1)) fail("{} must be from 0 to 1, but is {}", name, value);
  }
}

/// Puts them first, in order.
void Sampler::sort_likeliest(size_t count) {
  std::ranges::partial_sort(
      candidates_, candidates_.begin() + static_cast<std::ptrdiff_t>(count), {},
      [](const Candidate& candidate) { return std::pair(-candidate.logit, candidate.token); });
}

void Sampler::keep_nucleus(double highest) {
  double missing = 0;
  for (const Candidate& candidate : candidates_) missing += std::exp(candidate.logit - highest);
  missing *= settings_.top_p;
  size_t kept = 0;
  // The nucleus is usually tiny, so only as much is sorted as it turns out to need.
  for (size_t sorted = 0; kept < candidates_.size() && (kept == 0 || missing > 0); ++kept) {
    if (kept == sorted) sort_likeliest(sorted = std::min(16 * sorted + 64, candidates_.size()));
    missing -= std::exp(candidates_[kept].logit - highest);
  }
  candidates_.resize(kept);
}

Token Sampler::pick(std::span<const float> logits) {
  size_t best = 0;
  float highest = -INFINITY;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] <= highest) continue;
    if (!std::isfinite(logits[token]))
      fail("the model gave a logit of {}. Its weights may be damaged", logits[token]);
    highest = logits[best = token];
  }
  if (highest == -INFINITY) fail("the vocabulary has no token that could come next");
  if (settings_.temperature == 0) return static_cast<Token>(best);

  candidates_.clear();
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] > -INFINITY)
      candidates_.push_back({logits[token], static_cast<std::int32_t>(token)});
  }
  if (settings_.top_k > 0 && settings_.top_k < std::ssize(candidates_)) {
    sort_likeliest(static_cast<size_t>(settings_.top_k));
    candidates_.resize(static_cast<size_t>(settings_.top_k));
  }
  if (settings_.top_p < 1) keep_nucleus(highest);
  const double lowest = highest + std::log(settings_.min_p);
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.logit < lowest; });

  double total = 0;
  const std::vector<double> sums = map(candidates_, [&](const Candidate& candidate) {
    return total += std::exp((double{candidate.logit} - highest) / settings_.temperature);
  });
  // The standard fixes the generator's numbers, but not those of its distributions.
  const double point = std::ldexp(static_cast<double>(random_() >> 11), -53) * total;
  const auto chosen = static_cast<size_t>(std::ranges::upper_bound(sums, point) - sums.begin());
  return candidates_[std::min(chosen, sums.size() - 1)].token;
}

}  // namespace tw::llm

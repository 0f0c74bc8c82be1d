#include "llm/text/chances.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "support/error.h"

namespace tw::llm {
namespace {

constexpr size_t kLogitLanes = 4;
using Floats = float __attribute__((vector_size(4 * kLogitLanes)));
using Integers = std::int32_t __attribute__((vector_size(4 * kLogitLanes)));

/// So many weights are added in float32, and their sums in float64.
constexpr size_t kLogitsPerBlock = 64;

/// Past the end, it is filled with -inf.
[[gnu::always_inline]] inline Floats load_logits(std::span<const float> logits, size_t at) {
  Floats lanes = Floats{} - INFINITY;
  if (at + kLogitLanes <= logits.size()) {
    std::memcpy(&lanes, &logits[at], sizeof(lanes));
    return lanes;
  }
  for (size_t lane = 0; at + lane < logits.size(); ++lane) lanes[lane] = logits[at + lane];
  return lanes;
}

/// For x <= 0. The C library's is slower, and rounds by the CPU. With x = n ln 2 + r, this is 2^n
/// times the Taylor series at r.
[[gnu::always_inline]] inline Floats exp_below_zero(Floats x) {
  constexpr float kLeast = -87;
  constexpr float kRounder = 0x1.8p23F;
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr float kLn2Low = 1.42860677e-6F;
  const Floats shifted = x * 1.44269504F + kRounder;
  const Floats n = shifted - kRounder;
  const Floats r = x - n * kLn2High - n * kLn2Low;
  const Floats tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const Floats series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const Integers exponent = (std::bit_cast<Integers>(shifted) + 127) & 255;
  return x > kLeast ? series * std::bit_cast<Floats>(exponent << 23) : 0;
}

double block_weight(std::span<const float> logits, size_t start, float highest, float temperature) {
  Floats sums{};
  for (size_t at = start; at < start + kLogitsPerBlock; at += kLogitLanes)
    sums += exp_below_zero((load_logits(logits, at) - highest) / temperature);
  return double{sums[0]} + sums[1] + sums[2] + sums[3];
}

}  // namespace

Token likeliest(std::span<const float> logits) {
  size_t best = 0;
  float highest = -INFINITY;
  for (size_t start = 0; start < logits.size(); start += kLogitsPerBlock) {
    const size_t end = std::min(start + kLogitsPerBlock, logits.size());
    Integers are_lower = ~Integers{};
    for (size_t at = start; at < end; at += kLogitLanes)
      are_lower &= load_logits(logits, at) <= highest;
    if ((are_lower[0] & are_lower[1] & are_lower[2] & are_lower[3]) != 0) continue;
    for (size_t token = start; token < end; ++token) {
      if (logits[token] <= highest) continue;
      if (!std::isfinite(logits[token]))
        fail("the model gave a logit of {}. Its weights may be damaged", logits[token]);
      highest = logits[best = token];
    }
  }
  if (highest == -INFINITY) fail("the vocabulary has no token that could come next");
  return static_cast<Token>(best);
}

float weight_of(float logit, float highest) { return exp_below_zero(Floats{logit - highest})[0]; }

double total_weight(std::span<const float> logits, float highest) {
  double total = 0;
  for (size_t start = 0; start < logits.size(); start += kLogitsPerBlock)
    total += block_weight(logits, start, highest, 1);
  return total;
}

size_t locate_weight(std::span<const float> logits, float highest, double temperature,
                     double share) {
  const auto divisor = static_cast<float>(std::clamp<double>(temperature, FLT_MIN, FLT_MAX));
  std::vector<double> before = {0};
  for (size_t start = 0; start < logits.size(); start += kLogitsPerBlock)
    before.push_back(before.back() + block_weight(logits, start, highest, divisor));
  const double point = std::min(share * before.back(), std::nextafter(before.back(), 0));
  const size_t block = std::ranges::upper_bound(before, point) - before.begin() - 1;
  // The block's own sum was rounded, so its last weight takes whatever is left over.
  size_t found = 0;
  double sum = before[block];
  for (size_t at = block * kLogitsPerBlock; at < (block + 1) * kLogitsPerBlock && sum <= point;
       ++at) {
    const float weight = exp_below_zero((load_logits(logits, at) - highest) / divisor)[0];
    if (weight > 0) found = at;
    sum += weight;
  }
  return found;
}

ScoredToken score_token(std::span<const float> logits, Token token, int64_t alternatives) {
  const float highest = logits[likeliest(logits)];
  const auto log_total = static_cast<float>(std::log(total_weight(logits, highest)));
  const auto chance_of = [&](Token each) {
    return TokenChance{each, logits[each] - highest - log_total};
  };
  Tokens best;
  for (Token each = 0; alternatives > 0 && each < std::ssize(logits); ++each) {
    if (std::ssize(best) == alternatives) {
      if (logits[each] <= logits[best.back()]) continue;
      best.pop_back();
    }
    best.insert(
        std::ranges::find_if(best, [&](Token other) { return logits[other] < logits[each]; }),
        each);
  }
  return {chance_of(token), map(best, chance_of)};
}

}  // namespace tw::llm

#include "llm/text/portable/drawing.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numbers>

namespace tw::llm {
namespace {

constexpr size_t kLogitLanes = 4;
using Floats = float __attribute__((vector_size(4 * kLogitLanes)));
using Integers = std::int32_t __attribute__((vector_size(4 * kLogitLanes)));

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

float weight_of(float logit, float highest) { return exp_below_zero(Floats{logit - highest})[0]; }

/// At most the logarithm, by its exponent alone.
double log_from_below(double x) {
  return static_cast<double>(static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52) - 1023) *
         std::numbers::ln2;
}

/// Lays the weights `exp((logit - highest) / temperature)` end to end, and returns the index of the
/// one that lies at `share` of their sum, which is from 0 up to 1.
size_t locate_weight(std::span<const float> logits, float highest, double temperature, double share,
                     double* before) {
  const auto divisor = static_cast<float>(std::clamp<double>(temperature, FLT_MIN, FLT_MAX));
  size_t blocks = 0;
  for (before[0] = 0; blocks * kLogitsPerBlock < logits.size(); ++blocks)
    before[blocks + 1] =
        before[blocks] + block_weight(logits, blocks * kLogitsPerBlock, highest, divisor);
  const double point = std::min(share, 1 - DBL_EPSILON) * before[blocks];
  const size_t block = std::upper_bound(before, before + blocks, point) - before - 1;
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

std::span<const float> logits_of(size_t count, std::span<const float> logits,
                                 const DrawingRoom& room) {
  for (size_t at = 0; at < count; ++at) room.logits[at] = logits[room.tokens[at]];
  return {room.logits, count};
}

/// Returns how many tokens it has left in the room. They are in the order of their logits if
/// `top_k` or `top_p` applies.
size_t filter_tokens(std::span<const float> logits, float highest, const DrawingRule& rule,
                     const DrawingRoom& room) {
  const auto top_k = static_cast<size_t>(rule.top_k);
  const bool has_top_k = top_k > 0 && top_k < logits.size();
  const bool has_top_p = rule.top_p < 1;
  double total = has_top_p && !has_top_k ? total_weight(logits, highest) : 0;
  // All the tokens below this weigh less together than what the nucleus leaves out.
  const double negligible = total * (1 - rule.top_p) / static_cast<double>(logits.size());
  double least = negligible > 0 ? highest + log_from_below(std::min(negligible, 1.0)) : -FLT_MAX;
  std::int32_t* const kept = room.tokens;
  size_t count = 0;
  const auto sort_first = [&](size_t wanted) {
    wanted = std::min(wanted, count);
    std::partial_sort(kept, kept + wanted, kept + count, [&](std::int32_t a, std::int32_t b) {
      return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
    });
    return wanted;
  };
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < least) continue;
    kept[count++] = static_cast<std::int32_t>(token);
    if (!has_top_k || count < 4 * top_k) continue;
    // What is below the best so far cannot be among the best.
    count = sort_first(top_k);
    least = logits[kept[count - 1]];
  }
  if (has_top_k) {
    count = sort_first(top_k);
    total = total_weight(logits_of(count, logits, room), highest);
  }
  if (has_top_p) {
    double missing = total * rule.top_p;
    size_t taken = 0;
    // The nucleus is usually tiny, so only as much is sorted as it turns out to need.
    for (size_t sorted = 0; taken < count && (taken == 0 || missing > 0); ++taken) {
      if (taken == sorted) sorted = sort_first(16 * sorted + 64);
      missing -= weight_of(logits[kept[taken]], highest);
    }
    count = taken;
  }
  const double hopeless = highest + log_from_below(rule.min_p);
  const auto is_unlikely = [&](std::int32_t token) {
    return logits[token] < hopeless || weight_of(logits[token], highest) < rule.min_p;
  };
  return rule.min_p > 0 ? std::remove_if(kept, kept + count, is_unlikely) - kept : count;
}

}  // namespace

size_t best_logit(std::span<const float> logits) {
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
      if (!std::isfinite(logits[token])) return token;
      highest = logits[best = token];
    }
  }
  return best;
}

double total_weight(std::span<const float> logits, float highest) {
  double total = 0;
  for (size_t start = 0; start < logits.size(); start += kLogitsPerBlock)
    total += block_weight(logits, start, highest, 1);
  return total;
}

size_t draw_token(std::span<const float> logits, float highest, const DrawingRule& rule,
                  std::uint64_t random_bits, const DrawingRoom& room) {
  // The standard fixes the numbers of its generators, but not those of its distributions.
  const double share = static_cast<double>(random_bits >> 11) * 0x1p-53;
  const auto draw = [&](std::span<const float> among) {
    return locate_weight(among, highest, rule.temperature, share, room.sums);
  };
  if (rule.top_k == 0 && rule.top_p == 1 && rule.min_p == 0) return draw(logits);
  return room.tokens[draw(logits_of(filter_tokens(logits, highest, rule, room), logits, room))];
}

}  // namespace tw::llm

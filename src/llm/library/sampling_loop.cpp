// Writes the same text as a Generation with the same options.

#include <cfloat>
#include <cmath>
#include <random>

#include "llm/library/text_session.h"
#include "llm/text/portable/characters.h"
#include "llm/text/portable/drawing.h"
#include "runtime/float_mode.h"

namespace tw::library {
namespace {

constexpr int64_t kUsualTokens = 512;

/// Returns the name of a field that is out of range, or null.
const char* fault_in(const TwSampling& given) {
  const auto is_within = [](double value, double most) { return value >= 0 && value <= most; };
  if (given.max_tokens < 0) return "max_tokens";
  if (!is_within(given.temperature, DBL_MAX)) return "temperature";
  if (given.top_k < 0) return "top_k";
  if (!is_within(given.top_p, 1)) return "top_p";
  if (!is_within(given.min_p, 1)) return "min_p";
  return is_within(given.repetition_penalty, 1e9) ? nullptr : "repetition_penalty";
}

class TokenPicker {
 public:
  TokenPicker(const TwSampling& sampling, size_t vocabulary)
      : sampling_(sampling), vocabulary_(vocabulary), random_(sampling.seed) {}

  bool make_room() {
    return tokens_.resize(vocabulary_) && logits_.resize(vocabulary_) &&
           sums_.resize(vocabulary_ / llm::kLogitsPerBlock + 2);
  }

  /// -1 if the logits are not finite.
  int64_t pick(const tw_mymodel_session& session) {
    const DefaultFloatMode mode;
    const std::span<float> logits = session.logits().first(vocabulary_);
    if (sampling_.repetition_penalty != 0) {
      // A token that occurs twice is still changed once.
      std::ranges::copy(logits, logits_.data());
      for (const size_t token : session.text.all()) {
        if (token < vocabulary_)
          logits[token] =
              static_cast<float>(llm::penalized(logits_[token], sampling_.repetition_penalty));
      }
    }
    const size_t best = llm::best_logit(logits);
    if (!std::isfinite(logits[best])) return -1;
    if (sampling_.temperature == 0) return static_cast<int64_t>(best);
    const llm::DrawingRule rule{sampling_.temperature, sampling_.top_k,
                                sampling_.top_p == 0 ? 1 : sampling_.top_p, sampling_.min_p};
    return static_cast<int64_t>(llm::draw_token(logits, logits[best], rule, random_(),
                                                {tokens_.data(), logits_.data(), sums_.data()}));
  }

 private:
  const TwSampling& sampling_;
  size_t vocabulary_;
  std::mt19937_64 random_;
  GrowingList<int32_t> tokens_;
  GrowingList<float> logits_;
  GrowingList<double> sums_;
};

/// Its last token is computed in any case, for the logits.
TwStatus read_prompt(tw_mymodel_session& session, const char* prompt, TwError* error) {
  GrowingList<int64_t> tokens;
  if (const TwStatus status = encode(session.tables, prompt, 0, tokens, error); status != TW_OK)
    return status;
  const std::span<int64_t> all = tokens.all();
  const size_t shared = std::ranges::mismatch(all, session.text.all()).in1 - all.begin();
  session.shorten(shared == all.size() && shared > 0 ? shared - 1 : shared);
  return session.feed(all.subspan(session.text.size()), error);
}

TwStatus write_reply(tw_mymodel_session& session, const TwSampling& sampling,
                     TwTextCallback callback, void* user, TwReply& result, TwError* error) {
  const LanguageTables& tables = session.tables;
  TokenPicker picker(
      sampling, static_cast<size_t>(std::min<int64_t>(tables.vocabulary, tables.tokens.count)));
  if (!picker.make_room()) return out_of_memory(error);
  result.prompt_tokens = static_cast<int64_t>(session.text.size());
  // The last token is never fed, so it needs no place in the context.
  const int64_t most = std::min(sampling.max_tokens == 0 ? kUsualTokens : sampling.max_tokens,
                                tables.context - result.prompt_tokens + 1);
  llm::Utf8Stream characters;
  GrowingList<char>& text = session.reply;
  text.clear();
  while (true) {
    const int64_t token = picker.pick(session);
    if (token < 0)
      return (Message(error)
              << "the model gave a logit that is not finite. Its weights may be damaged")
          .with(TW_BAD_WEIGHTS);
    const bool ends = tw_mymodel_ends_text(session.model, token) != 0;
    if (!ends) characters.push(tables.text(tables[tables.tokens][token].bytes), text);
    result.completion_tokens += ends ? 0 : 1;
    result.is_cut_off = !ends && result.completion_tokens == most ? 1 : 0;
    if (ends || result.is_cut_off != 0) characters.finish(text);
    text.push_back('\0');
    if (!text.resize(text.size() - 1)) return out_of_memory(error);
    const int64_t told = std::exchange(result.bytes, static_cast<int64_t>(text.size()));
    result.text = text.data();
    const bool is_stopped = callback != nullptr && result.bytes > told &&
                            callback(user, result.text + told, result.bytes - told) != 0;
    if (ends || is_stopped || result.is_cut_off != 0) return TW_OK;
    if (const TwStatus status = session.feed({&token, 1}, error); status != TW_OK) return status;
  }
}

}  // namespace
}  // namespace tw::library

TwStatus tw_mymodel_generate(tw_mymodel_session* session, const char* prompt,
                             const TwSampling* sampling, TwTextCallback callback, void* user,
                             TwReply* reply, TwError* error) {
  using namespace tw::library;
  if (session == nullptr || prompt == nullptr)
    return (Message(error) << "generating needs a session and a prompt").with(TW_INVALID_ARGUMENT);
  const TwSampling own = sampling != nullptr ? *sampling : TwSampling{};
  if (const char* field = fault_in(own))
    return (Message(error) << field << " is out of range").with(TW_INVALID_ARGUMENT);
  TwReply result{};
  TwStatus status = read_prompt(*session, prompt, error);
  if (status == TW_OK) status = write_reply(*session, own, callback, user, result, error);
  if (reply != nullptr) *reply = status == TW_OK ? result : TwReply{};
  return status;
}

// A text's logits must not depend on how the scheduler came by them.

#include "llm/serve/scheduler.h"

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "helpers/gguf_writer.h"
#include "llm/checkpoint_source.h"
#include "llm/serve/session.h"
#include "support/files.h"
#include "support/scratch_folder.h"

namespace tw::llm {
namespace {

/// So few that texts repeat themselves, and are guessed at.
constexpr int64_t kFewTokens = 4;
/// It reaches into attention's second chunk.
constexpr int64_t kLongestText = kKeysPerChunk + 70;

int64_t below(std::mt19937& random, int64_t end) {
  return static_cast<int64_t>(random() % static_cast<uint64_t>(end));
}

/// Two layers with attention. With `taps`, the first has a convolution instead.
std::string small_model(unsigned taps) {
  const bool is_recurrent = taps > 0;
  constexpr int64_t kWidth = 32;
  std::mt19937 random(1);
  testing::GgufWriter file;
  file.add_text("general.architecture", "lfm2");
  file.add_numbers("lfm2.attention.head_count_kv", {is_recurrent ? 0U : 1U, 1});
  for (const auto& [key, value] : {std::pair("context_length", 1024U),
                                   {"embedding_length", kWidth},
                                   {"block_count", 2},
                                   {"feed_forward_length", kWidth},
                                   {"attention.head_count", 2},
                                   {"attention.layer_norm_rms_epsilon", 0},
                                   {"shortconv.l_cache", taps}})
    file.add_number(std::string("lfm2.") + key, value);
  const auto add = [&](const std::string& name, const std::vector<int64_t>& shape) {
    std::vector<int8_t> codes(shape[0] * (shape.size() > 1 ? shape[1] : 1));
    for (int8_t& code : codes) code = static_cast<int8_t>(below(random, 255) - 127);
    if (shape.size() > 1 && shape[1] == kWidth)
      return file.add_codes(name + ".weight", shape, codes);
    file.add_floats(name + ".weight", shape,
                    map(codes, [](int8_t code) { return static_cast<float>(code) / 64; }));
  };
  add("token_embd", {kFewTokens, kWidth});
  for (const char* name : {"token_embd_norm", "blk.0.attn_norm", "blk.0.ffn_norm",
                           "blk.1.attn_norm", "blk.1.ffn_norm"})
    add(name, {kWidth});
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    for (const char* name : {"ffn_gate", "ffn_up", "ffn_down"}) add(layer + name, {kWidth, kWidth});
    if (is_recurrent && layer == "blk.0.") {
      add(layer + "shortconv.in_proj", {3 * kWidth, kWidth});
      add(layer + "shortconv.conv", {kWidth, taps});
      add(layer + "shortconv.out_proj", {kWidth, kWidth});
      continue;
    }
    for (const char* name : {"attn_q", "attn_output"}) add(layer + name, {kWidth, kWidth});
    for (const char* name : {"attn_k", "attn_v"}) add(layer + name, {kWidth / 2, kWidth});
    for (const char* name : {"attn_q_norm", "attn_k_norm"}) add(layer + name, {kWidth / 2});
  }
  return file.bytes();
}

/// A text, and the logits after each of its tokens when it is fed alone and one by one.
struct KnownText {
  Tokens tokens;
  std::vector<Tensor> logits;
};

/// Is given the start of a text, and writes the rest up to `end`.
class Recital final : public Job {
 public:
  Recital(const KnownText& known, std::mt19937& random)
      : known_(known), end_(1 + below(random, std::ssize(known.tokens))) {
    text = slice(known.tokens, 0, std::max<int64_t>(end_ - below(random, 60), 1));
    wanted = below(random, 4) == 0 ? below(random, std::ssize(text)) : std::ssize(text) - 1;
  }

  void take(const RowResult& result) override {
    EXPECT_EQ(
        std::memcmp(result.logits.data(), known_.logits[wanted].data(), kFewTokens * sizeof(float)),
        0)
        << "at position " << wanted;
    if (wanted + 1 == std::ssize(text) && wanted + 1 < end_)
      text.push_back(known_.tokens[wanted + 1]);
    guessable = end_ - std::ssize(text);
  }
  bool is_through() const { return wanted == end_; }

 private:
  const KnownText& known_;
  int64_t end_;
};

class Scheduling : public ::testing::TestWithParam<unsigned> {
 protected:
  Scheduling() {
    write_file(folder_ / "model.gguf", small_model(GetParam()));
    const auto source = std::make_shared<const CheckpointSource>(folder_ / "model.gguf");
    decoder_ = compile(source, {.threads = 2}).model;
    settings_ = source->settings({});
    std::mt19937 random(2);
    // Each branches off the one before: within a page, at its edge, or not at all.
    Tokens tokens;
    for (const int64_t shared : {0, 530, 100, 64, 63, 1, 0}) {
      tokens.resize(shared);
      while (std::ssize(tokens) < (texts.size() < 2 ? kLongestText : 150))
        tokens.push_back(below(random, kFewTokens));
      Session alone(scheduler({}));
      texts.push_back({tokens, map(tokens, [&](Token token) { return alone.feed({token}); })});
    }
  }

  std::shared_ptr<Scheduler> scheduler(SchedulerOptions options) const {
    return std::make_shared<Scheduler>(decoder_, settings_, std::move(options));
  }

  /// With the quarter that a recurrent model's slots take.
  int64_t bytes_of_pages(int64_t count) const {
    return ceil_div(count * DecoderState(*decoder_).pages.page_bytes() * 4, GetParam() > 0 ? 3 : 4);
  }

  /// What follows in some text that starts so, now and then with a wrong token.
  Tokens guess(const GuessRequest& request, std::mt19937& random) const {
    const size_t size = request.text->size();
    const auto found = std::ranges::find(
        texts, *request.text, [&](const KnownText& known) { return slice(known.tokens, 0, size); });
    return map(slice(found->tokens, size, size + request.most),
               [&](Token token) { return below(random, 6) == 0 ? token ^ 1 : token; });
  }

  /// Texts come and go at random, on a scheduler with random limits.
  SchedulerCounts run_at_random(unsigned seed) const {
    std::mt19937 random(seed);
    SchedulerOptions options{.rows = 1 + below(random, 200),
                             .rows_among_writers = 1 + below(random, 50)};
    if (seed % 2 == 0)
      options.cache_bytes = bytes_of_pages(ceil_div(kLongestText, kCachePage) + below(random, 8));
    options.kept_bytes = bytes_of_pages(below(random, 40));
    options.guesser = [&](const std::vector<GuessRequest>& requests) {
      return map(requests, [&](const GuessRequest& request) { return guess(request, random); });
    };
    const std::shared_ptr<Scheduler> own = scheduler(options);
    const int64_t haste = 1 + below(random, 30);
    std::vector<Ticket<Recital>> tickets;
    std::vector<Recital*> kept;
    while (tickets.size() < 24) {
      const KnownText& known = texts[below(random, std::ssize(texts))];
      kept.push_back(&*tickets.emplace_back(own, std::make_shared<Recital>(known, random)));
      for (int64_t steps = below(random, haste); steps > 0; --steps) own->step();
      if (below(random, 6) == 0) {
        Recital* victim = kept[below(random, std::ssize(kept))];
        own->cancel(*victim);
        std::erase(kept, victim);
      }
      const SchedulerCounts now = own->counts();
      EXPECT_LE(now.held_bytes + now.idle_bytes, now.most_bytes);
    }
    for (const Recital* recital : kept) own->wait(*recital, [&] { return recital->is_through(); });
    EXPECT_EQ(own->counts().held_bytes, 0);
    return own->counts();
  }

  std::vector<KnownText> texts;

 private:
  ScratchFolder folder_;
  std::shared_ptr<const Model> decoder_;
  families::Settings settings_;
};

TEST_P(Scheduling, GivesTheSameLogitsForAnyMix) {
  // The logits must tell the texts apart, long after they have met again.
  EXPECT_NE(std::memcmp(texts[0].logits.back().data(), texts[1].logits.back().data(), 4), 0);
  SchedulerCounts sum;
  for (unsigned seed = 0; seed < 80 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const SchedulerCounts counts = run_at_random(seed);
    sum.reused_tokens += counts.reused_tokens;
    sum.guessed_tokens += counts.guessed_tokens;
    sum.accepted_tokens += counts.accepted_tokens;
    sum.preemptions += counts.preemptions;
  }
  EXPECT_GT(sum.reused_tokens, 10'000);
  EXPECT_GT(sum.accepted_tokens, 1000);
  EXPECT_GT(sum.guessed_tokens - sum.accepted_tokens, 1000);
  EXPECT_GT(sum.preemptions, 20);
}

TEST_P(Scheduling, EvictsTheLeastRecentlyUsedText) {
  const std::shared_ptr<Scheduler> own = scheduler({.cache_bytes = bytes_of_pages(4)});
  const auto computed = [&](Token token) {
    const int64_t before = own->counts().computed_tokens;
    Session(own).feed(Tokens(kCachePage + 1, token));
    return own->counts().computed_tokens - before;
  };
  constexpr int64_t kAll = kCachePage + 1;
  // A recurrent model goes back to its snapshot, if it has had room to keep one.
  const int64_t few = GetParam() == 0 ? 1 : GetParam() == 2 ? 9 : kAll;
  EXPECT_THAT(map(Tokens{0, 1, 0, 2, 0, 1}, computed),
              ::testing::ElementsAre(kAll, kAll, few, kAll, few, kAll));
}

// With the longest convolution, slots are scarcer than pages.
INSTANTIATE_TEST_SUITE_P(Taps, Scheduling, ::testing::Values(0, 2, 16));

}  // namespace
}  // namespace tw::llm

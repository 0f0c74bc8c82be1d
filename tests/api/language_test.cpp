#include "tilewright/language.h"

#include <gmock/gmock.h>

#include "llm/generation.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "tilewright/tools.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string text(const std::string& value) { return raw(uint64_t{value.size()}) + value; }

/// A llama without layers, which answers each of its four tokens with that same token.
std::string echo_model() {
  const auto number = [](const std::string& key, uint32_t value) {
    return text("llama." + key) + raw(4) + raw(value);
  };
  const auto word = [](const std::string& key, const std::string& value) {
    return text(key) + raw(8) + text(value);
  };
  std::string file = "GGUF" + raw(3) + raw(uint64_t{2}) + raw(uint64_t{10}) +
                     word("general.architecture", "llama") + word("tokenizer.ggml.model", "llama") +
                     word("tokenizer.chat_template", "[INST]") + number("context_length", 64) +
                     number("embedding_length", 32) + number("block_count", 0) +
                     number("feed_forward_length", 1) + number("attention.head_count", 1) +
                     number("attention.layer_norm_rms_epsilon", 0) + text("tokenizer.ggml.tokens") +
                     raw(9) + raw(8) + raw(uint64_t{4}) + text("?") + text("<s>") + text("</s>") +
                     text("a") + text("token_embd.weight") + raw(2) + raw(int64_t{32}) +
                     raw(int64_t{4}) + raw(0) + raw(int64_t{0}) + text("output_norm.weight") +
                     raw(1) + raw(int64_t{32}) + raw(0) + raw(int64_t{512});
  file.resize((file.size() + 31) / 32 * 32);
  for (int i = 0; i < 5 * 32; ++i) file += raw(i >= 4 * 32 || i % 33 == 0 ? 1.0F : 0.0F);
  return file;
}

TEST(Api, RunsALanguageModel) {
  const tw::ScratchFolder folder;
  const std::string path = folder / "echo.gguf";
  tw::write_file(path, echo_model());
  const LanguageModel model(path, {.threads = 2});
  EXPECT_EQ(model.context(), 64);
  EXPECT_THAT(model.tokenize("a"), ElementsAre(1, 0, 0, 0, 3));
  EXPECT_EQ(model.detokenize({3, 0}), "a?");
  EXPECT_EQ(model.generate("a", {.max_tokens = 3}), "aaa");
  int pieces = 0;
  EXPECT_EQ(
      model.chat({{"user", "a"}}, {.stream = [&](const std::string&) { return ++pieces < 2; }}),
      "??");
  Session session = model.session();
  const Array logits = session.feed({1, 3});
  ASSERT_EQ(logits.shape, Shape{4});
  EXPECT_FLOAT_EQ(static_cast<const float*>(logits.data)[3], 5.656854F);
  EXPECT_THAT(session.tokens(), ElementsAre(1, 3));
  EXPECT_EQ(model.embed("a").shape, Shape{32});
  EXPECT_THROW(session.feed({4}), Error);
}

TEST(Api, ChecksAndTimesALanguageModel) {
  const tw::ScratchFolder folder;
  const std::filesystem::path path = folder / "echo.gguf";
  tw::write_file(path, echo_model());
  EXPECT_TRUE(check(path).blockers.empty());
  const auto timings = bench(LanguageModel(path), {.seconds = 0});
  EXPECT_GT(timings.at("prompt").tokens, 0);
  EXPECT_GT(timings.at("generation").tokens, 0);
}

// The public header can include none of ours, so it has to repeat them.
TEST(Api, GenerationHasTheDefaultsOfTheOtherFaces) {
  const GenerationOptions ours;
  const tw::llm::GenerationOptions theirs;
  const auto sampling = [](const auto& options) {
    return std::tie(options.temperature, options.top_k, options.top_p, options.min_p, options.seed);
  };
  EXPECT_EQ(std::tie(ours.max_tokens, ours.json), std::tie(theirs.max_tokens, theirs.json));
  EXPECT_EQ(sampling(ours), sampling(theirs.sampling));
}

}  // namespace
}  // namespace tilewright

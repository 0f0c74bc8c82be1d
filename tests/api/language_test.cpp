#include "tilewright/language.h"

#include <gmock/gmock.h>

#include <cmath>

#include "helpers/gguf_writer.h"
#include "llm/text/writer.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "tilewright/tools.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;

/// A llama without layers, which answers each of its four tokens with that same token.
std::string echo_model() {
  tw::testing::GgufWriter file;
  file.add_text("general.architecture", "llama");
  file.add_text("tokenizer.ggml.model", "llama");
  file.add_text("tokenizer.chat_template", "{{ messages[-1].content }}?");
  file.add_texts("tokenizer.ggml.tokens", {"?", "<s>", "</s>", "a"});
  for (const auto& [key, value] : {std::pair("context_length", 64U),
                                   {"embedding_length", 32},
                                   {"block_count", 0},
                                   {"feed_forward_length", 1},
                                   {"attention.head_count", 1},
                                   {"attention.layer_norm_rms_epsilon", 0}})
    file.add_number(std::string("llama.") + key, value);
  std::vector<float> diagonal(128);
  for (size_t at = 0; at < diagonal.size(); at += 33) diagonal[at] = 1;
  file.add_floats("token_embd.weight", {4, 32}, diagonal);
  file.add_floats("output_norm.weight", {32}, std::vector(32, 1.0F));
  return file.bytes();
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

TEST(Api, TakesTheOptionsOfALanguageModelAndExportsIt) {
  const tw::ScratchFolder folder;
  const std::string path = folder / "echo.gguf";
  tw::write_file(path, echo_model());
  const LanguageModel model(path, {.quantize = "q8_0", .cache_type = "q8_0"});
  EXPECT_EQ(model.generate("a", {.max_tokens = 3}), "aaa");
  model.export_to(folder / "out");
  EXPECT_TRUE(std::filesystem::exists(folder / "out/libtw_echo.so"));
  const auto fails_with = [](const char* text) {
    return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
  };
  EXPECT_THAT([&] { LanguageModel(path, {.cache_type = "q1"}); }, fails_with("cache_type"));
  EXPECT_THAT([&] { LanguageModel(path, {.lora = {{"a", path}}}); }, fails_with("no LoRA adapter"));
  EXPECT_THAT([&] { LanguageModel(path, {.projector = path}); }, fails_with("no projector"));
  EXPECT_THAT([&] { model.chat({{.role = "user", .images = {"GIF8"}}}); },
              fails_with("takes no pictures"));
}

TEST(Api, TellsAllAboutAReply) {
  const tw::ScratchFolder folder;
  const std::string path = folder / "echo.gguf";
  tw::write_file(path, echo_model());
  const LanguageModel model(
      path, {.chat_template = "{{ tools[0].name }} {{ mood }} {{ messages[-1].tool_call_id }} "
                              "{{ messages[0].tool_calls[0].function.arguments.x + 1 }}a"});
  const Reply cut = model.complete("a", {.max_tokens = 3, .logprobs = 2});
  EXPECT_EQ(std::tie(cut.text, cut.finish_reason), std::tuple("aaa", "length"));
  EXPECT_EQ(std::tie(cut.usage.prompt_tokens, cut.usage.completion_tokens), std::tuple(5, 3));
  ASSERT_EQ(cut.logprobs.size(), 3);
  EXPECT_NEAR(cut.logprobs[0].logprob, -std::log1p(3 * std::exp(-std::sqrt(32.0))), 1e-6);
  EXPECT_EQ(cut.logprobs[0].top.size(), 2);
  EXPECT_EQ(model.complete("a", {.stop = {"aa"}}).finish_reason, "stop");
  EXPECT_EQ(model.generate("a", {.max_tokens = 1, .logit_bias = {{0, 10}}}), "?");
  EXPECT_EQ(model.generate("a", {.regex = R"(\?a\?)"}), "?a?");

  const Conversation conversation{
      .messages = {{"assistant", "", {{"id", "f", R"({"x": 1})"}}}, {"tool", "2", {}, "id"}},
      .tools = R"([{"name": "f"}])",
      .variables = R"({"mood": "calm"})"};
  EXPECT_EQ(model.render(conversation), "f calm id 2a");
  EXPECT_EQ(model.reply(conversation, {.max_tokens = 2}).answer, "aa");
  EXPECT_THROW(model.render({.messages = {{"user", ""}}, .tools = "["}), Error);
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
    return std::tie(options.temperature, options.top_k, options.top_p, options.min_p,
                    options.repetition_penalty, options.presence_penalty,
                    options.frequency_penalty);
  };
  EXPECT_EQ(
      std::tie(ours.max_tokens, ours.json, ours.seed, ours.speculate),
      std::tie(theirs.max_tokens, theirs.format.json, theirs.sampling.seed, theirs.speculates));
  EXPECT_EQ(sampling(ours), sampling(theirs.sampling));
}

}  // namespace
}  // namespace tilewright

#include <gmock/gmock.h>

#include "llm/text/chat_format.h"
#include "llm/text/json_prefix.h"
#include "support/error.h"

namespace tw::llm {
namespace {

std::string formatted(std::string_view chat_template, bool has_system = true) {
  const std::vector<ChatMessage> messages = {
      {"system", "S"}, {"user", "U"}, {"assistant", "A"}, {"user", "V"}};
  std::string text;
  for (const Passage& passage :
       format_chat(slice(messages, has_system ? 0 : 1), chat_template, "</s>")) {
    const bool is_content = contains<std::string>({"S", "U", "A", "V", "Be brief."}, passage.text);
    EXPECT_NE(passage.has_controls, is_content) << passage.text;
    text += passage.text;
  }
  return text;
}

TEST(ChatFormat, FollowsEachFamily) {
  EXPECT_EQ(
      formatted("<|im_start|>"),
      "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
      "A<|im_end|>\n<|im_start|>user\nV<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_THAT(
      formatted("<|start_header_id|>"),
      ::testing::EndsWith("A<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nV<|eot_id|>"
                          "<|start_header_id|>assistant<|end_header_id|>\n\n"));
  EXPECT_THAT(formatted("<|start_of_role|>"),
              ::testing::EndsWith("A<|end_of_text|>\n<|start_of_role|>user<|end_of_role|>V"
                                  "<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|>"));
  EXPECT_EQ(formatted("<|user|>", false),
            "<|user|>\nU</s>\n<|assistant|>\nA</s>\n<|user|>\nV</s>\n<|assistant|>\n");
  EXPECT_EQ(formatted("[INST] <<SYS>>"),
            "[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST] A </s><s>[INST] V [/INST]");
  EXPECT_EQ(formatted("[INST]"), "[INST] S\n\nU [/INST] A</s>[INST] V [/INST]");
  EXPECT_THROW(formatted("### Human:"), Error);
}

TEST(ChatFormat, TakesTheTemplatesOwnSystemMessage) {
  const std::string chat_template =
      R"('<|im_start|>system\n' + content + '<|im_end|>' '<|im_start|>system\nBe brief.<|im_end|>')";
  EXPECT_THAT(
      formatted(chat_template, false),
      ::testing::StartsWith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nU"));
  EXPECT_THAT(formatted(chat_template), ::testing::Not(::testing::HasSubstr("brief")));
}

TEST(JsonPrefix, TakesAllOfJson) {
  JsonPrefix json;
  EXPECT_TRUE(json.take(R"( {"a\"\u00e9": [0, -1.50e+3, 2E7, true, false, null, {}, [ ]],
                             "é漢🙂" : {"": "\\"}})"));
  EXPECT_EQ(json.bytes_to_finish(), 0);
}

TEST(JsonPrefix, RefusesTheFirstWrongByte) {
  for (const std::string_view text :
       {"1",         "{1",    "{\"a\"}",   "{\"a\":}",    "{\"a\":1,}", "[1,]", "[1}",   "[01",
        "[-]",       "[1.]",  "[1.2.",     "[1e]",        "[1e2e",      "[+",   "[trux", "[\"\\x",
        "[\"\\u12g", "[\"\n", "[\"\xC3\"", "[\"\xED\xA0", "[1 2",       "[],"}) {
    JsonPrefix json;
    EXPECT_TRUE(json.take(text.substr(0, text.size() - 1))) << text;
    EXPECT_FALSE(json.take(text.substr(text.size() - 1))) << text;
  }
}

TEST(Utf8Stream, HoldsBackWhatIsUnfinished) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99"), "");
  EXPECT_EQ(stream.push("\x82\xC3"), "🙂");
  EXPECT_EQ(stream.push("b\x80\xE0\x80\xE6"), "\uFFFDb\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

}  // namespace
}  // namespace tw::llm

#include <gmock/gmock.h>

#include "llm/text/reply_parser.h"
#include "llm/text/stop_strings.h"
#include "llm/text/utf8.h"

namespace tw::llm {
namespace {

/// Its thoughts, its answer and its calls, with bars between.
std::string parted(const ReplyShape& shape, std::string_view text, size_t piece_size) {
  ReplyParser parser(shape);
  Reply reply;
  for (size_t at = 0; at < text.size(); at += piece_size)
    parser.push(text.substr(at, piece_size), reply);
  parser.finish(reply);
  std::string all = reply.thoughts + "|" + reply.answer;
  for (const ToolCall& call : reply.calls) all += "|" + call.name + call.arguments.dump();
  return all;
}

TEST(ReplyParser, PartsAReplyHoweverItIsCut) {
  const ReplyShape shape{thought_marks(), false,
                         Json::parse(R"({"f": {"properties": {"s": {"type": "string"}}}})")};
  for (
      const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
          {" plain <think>", "| plain <think>"},
          {"\n<think>\na </thin b\n</think>\n\nc ", "a </thin b|c "},
          {"[THINK]cut off", "cut off|"},
          {R"(So: <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call> <tool_call>{"name": "f"})",
           R"(|So:|f{"a":1}|f{})"},
          {R"(a <tool_call>{"name": "g"}</tool_call> b)",
           R"(|a <tool_call>{"name": "g"}</tool_call> b)"},
          {R"(<tool_call>{"name": "f", "argu)", R"(|<tool_call>{"name": "f", "argu)"},
          {R"( {"name": "f", "parameters": {"a": []}})", R"(||f{"a":[]})"},
          {R"({"name": "Ada"})", R"(|{"name": "Ada"})"},
          {R"([TOOL_CALLS]f[ARGS]{"a": 1}[TOOL_CALLS]f[CALL_ID]x[ARGS]{})", R"(||f{"a":1}|f{})"},
          {R"(<|tool_call_start|>[f(a='it\'s "x"', b=[True, None])]<|tool_call_end|>Wait.)",
           R"(|Wait.|f{"a":"it's \"x\"","b":[true,null]})"},
          {"<tool_call>\n<function=f>\n<parameter=s>\n1\n</parameter>\n<parameter=n>\n1\n"
           "</parameter>\n</function>\n</tool_call>",
           R"(||f{"s":"1","n":1})"}}) {
    for (size_t size = 1; size <= text.size(); ++size)
      ASSERT_EQ(parted(shape, text, size), expected) << "in pieces of " << size;
  }
}

TEST(StopStrings, HoldsBackWhatMayStopIt) {
  StopStrings stop({"abc", "bd"});
  EXPECT_EQ(stop.push("xab"), "x");
  EXPECT_EQ(stop.push("a"), "ab");
  EXPECT_FALSE(stop.has_stopped());
  EXPECT_EQ(stop.push("bd and more"), "a");
  EXPECT_TRUE(stop.has_stopped());
  EXPECT_EQ(stop.finish(), "");

  StopStrings unmet({"abc"});
  EXPECT_EQ(unmet.push("ab"), "");
  EXPECT_EQ(unmet.finish(), "ab");
}

TEST(Utf8Stream, HoldsBackWhatIsUnfinished) {
  Utf8Stream stream;
  const auto push = [&](std::string_view bytes) {
    std::string text;
    stream.push(bytes, text);
    return text;
  };
  EXPECT_EQ(push("a\xF0\x9F"), "a");
  EXPECT_EQ(push("\x99"), "");
  EXPECT_EQ(push("\x82\xC3"), "🙂");
  EXPECT_EQ(push("b\x80\xE0\x80\xE6"), "\uFFFDb\uFFFD\uFFFD\uFFFD");
  std::string rest;
  stream.finish(rest);
  EXPECT_EQ(rest, "\uFFFD");
}

}  // namespace
}  // namespace tw::llm

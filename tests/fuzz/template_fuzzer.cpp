#include "llm/text/chat_template.h"
#include "llm/text/reply_parser.h"
#include "refusals.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using tw::llm::Json;
  static const tw::llm::Chat chat{Json::parse(R"([{"role": "user", "content": " caf\u00e9\n"},
                      {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1, 2.5, true]}}}]},
                      {"role": "tool", "content": [{"type": "text", "text": "3"}]}])"),
                                  nullptr,
                                  {{"now", "2025-01-31"}}};
  // What a model writes back is no more to be trusted than its template.
  tw::testing::accept_refusals(data, size, [](std::string_view text) {
    tw::llm::ReplyParser parser({tw::llm::thought_marks(), false, {{"f", Json::object()}}});
    tw::llm::Reply reply;
    parser.push(text, reply);
    parser.finish(reply);
  });
  return tw::testing::accept_refusals(data, size, [](std::string_view text) {
    tw::llm::ChatTemplate(text, {{"bos_token", "<s>"}}).render(chat);
  });
}

#include "llm/text/markup.h"

#include <algorithm>
#include <array>

namespace tw::llm {

const std::vector<ThoughtMarks>& thought_marks() {
  static const std::vector<ThoughtMarks> all = {
      {"<think>", "</think>"}, {"[THINK]", "[/THINK]"}, {"<|channel>thought", "<channel|>"}};
  return all;
}

const std::vector<CallFormat>& call_formats() {
  static const std::string name = R"({"name": ")";
  static const std::string arguments = R"(", "arguments": )";
  static const std::string parameters = R"(", "parameters": )";
  static const std::vector<CallFormat> all = {
      // DeepSeek's distils
      {"<｜tool▁sep｜>", "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>",
       "<｜tool▁call▁begin｜>function<｜tool▁sep｜>", "\n```json\n", "\n```<｜tool▁call▁end｜>"},
      // gpt-oss
      {channels::kAnswer, "<|channel|>commentary to=functions.", "", "",
       " <|constrain|>json<|message|>", ""},
      // Gemma 4
      {"<|tool_call>", "<|tool_call>", "<tool_call|>", "call:", "", ""},
      // LFM2
      {"<|tool_call_start|>", "<|tool_call_start|>", "<|tool_call_end|>", "[" + name, arguments,
       "}]"},
      // Granite 3
      {"<|tool_call|>", "<|tool_call|>", "", "[" + name, arguments, "}]"},
      // Mistral, new and old
      {"[ARGS]", "[TOOL_CALLS]", "", "", "[ARGS]", ""},
      {"[TOOL_CALLS]", "[TOOL_CALLS]", "", "[" + name, arguments, "}]"},
      // Qwen, Granite 4, SmolLM and Hermes
      {"<tool_call>", "<tool_call>", "</tool_call>", "\n" + name, arguments, "}\n"},
      // Llama 3
      {"ipython", "", "", name, parameters, "}"},
      {"<|python_tag|>", "<|python_tag|>", "", name, parameters, "}"}};
  return all;
}

bool is_reply_mark(std::string_view name) {
  const auto is_in_format = [&](const CallFormat& format) {
    return (format.opener + format.before_name + format.before_arguments + format.after_arguments +
            format.closer)
               .find(name) != std::string::npos;
  };
  const auto is_in_marks = [&](const ThoughtMarks& marks) {
    return marks.opener.starts_with(name) || name == marks.closer;
  };
  constexpr std::array<std::string_view, 4> kOthers = {"[CALL_ID]", "<|\"|>", "<|start|>",
                                                       channels::kMessageEnd};
  return std::ranges::count(kOthers, name) > 0 ||
         std::ranges::any_of(call_formats(), is_in_format) ||
         std::ranges::any_of(thought_marks(), is_in_marks);
}

const std::vector<std::string>& end_token_names() {
  static const std::vector<std::string> all = {
      "</s>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<end_of_turn>",
      "<end_of_utterance>", "<turn|>", "<|tool_response>", "<|im_end|>", "<|ifm|im_end|>",
      "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>",
      "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<｜end▁of▁sentence｜>",
      // Those that pad or separate the files of a repository.
      "<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>",
      "<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>", "<|plamo:file_separator|>"};
  return all;
}

}  // namespace tw::llm

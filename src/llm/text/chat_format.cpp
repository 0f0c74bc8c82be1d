#include "llm/text/chat_format.h"

#include "support/error.h"

namespace tw::llm {
namespace {

/// A turn is `open`, the role, `middle`, the content and `close`, in which "{}" stands for EOS.
struct ChatFamily {
  std::string_view name;
  /// Only this family's templates contain it.
  std::string_view mark;
  std::string open;
  std::string middle;
  std::string close;
};

const std::vector<ChatFamily>& families() {
  static const std::vector<ChatFamily> all = {
      {"ChatML", "<|im_start|>", "<|im_start|>", "\n", "<|im_end|>\n"},
      {"Llama 3", "<|start_header_id|>", "<|start_header_id|>", "<|end_header_id|>\n\n",
       "<|eot_id|>"},
      {"Granite", "<|start_of_role|>", "<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>\n"},
      {"Zephyr", "<|user|>", "<|", "|>\n", "{}\n"},
      {"Llama 2", "<<SYS>>"},
      {"Mistral", "[INST]"}};
  return all;
}

const ChatFamily* find_family(std::string_view chat_template) {
  const auto found = std::ranges::find_if(families(), [&](const ChatFamily& family) {
    return chat_template.find(family.mark) != std::string_view::npos;
  });
  return found == families().end() ? nullptr : &*found;
}

/// The plain sentence that a ChatML template falls back on if there is no system message.
std::optional<std::string> default_system_message(std::string_view chat_template) {
  for (const std::string_view opening : {"<|im_start|>system\n", "<|im_start|>system\\n"}) {
    for (size_t at = 0; (at = chat_template.find(opening, at)) != std::string_view::npos;) {
      at += opening.size();
      const size_t end = chat_template.find_first_of("<{'\"\\", at);
      if (end != at && end != std::string_view::npos &&
          chat_template.substr(end).starts_with("<|im_end|>"))
        return std::string(chat_template.substr(at, end - at));
    }
  }
  return std::nullopt;
}

/// These two have no roles: a system message goes into the first instruction.
std::vector<Passage> format_instructions(const std::vector<ChatMessage>& messages, bool is_llama2,
                                         const std::string& eos_name) {
  std::vector<Passage> text;
  bool is_open = false;
  for (const auto& [role, content] : messages) {
    if (!is_open && role != "assistant")
      text.push_back({is_llama2 && !text.empty() ? "<s>[INST] " : "[INST] "});
    is_open = role == "system";
    if (role == "assistant") text.push_back({" "});
    if (role == "system" && is_llama2) text.push_back({"<<SYS>>\n"});
    text.push_back({content, false});
    if (role == "system") text.push_back({is_llama2 ? "\n<</SYS>>\n\n" : "\n\n"});
    if (role == "user") text.push_back({" [/INST]"});
    if (role == "assistant") text.push_back({(is_llama2 ? " " : "") + eos_name});
  }
  return text;
}

}  // namespace

std::string_view chat_family(std::string_view chat_template) {
  const ChatFamily* family = find_family(chat_template);
  return family != nullptr ? family->name : "";
}

std::vector<Passage> format_chat(std::vector<ChatMessage> messages, std::string_view chat_template,
                                 const std::string& eos_name) {
  if (chat_template.empty()) fail("this model has no chat template. Use generate instead");
  const ChatFamily* family = find_family(chat_template);
  if (family == nullptr) {
    fail("this model's chat format is not supported (these are: {}). Write the prompt for generate",
         join(map(families(), [](const ChatFamily& each) { return std::string(each.name); })));
  }
  if (messages.empty()) fail("a chat needs at least one message");
  for (const ChatMessage& message : messages) {
    if (!contains<std::string>({"system", "user", "assistant"}, message.role))
      fail("a role must be system, user or assistant, but is '{}'", message.role);
  }
  if (family->open.empty())
    return format_instructions(messages, family->name == "Llama 2", eos_name);
  if (const std::optional<std::string> usual = default_system_message(chat_template);
      usual && messages[0].role != "system")
    messages.insert(messages.begin(), {"system", *usual});
  std::vector<Passage> text;
  for (const auto& [role, content] : messages) {
    text.insert(text.end(), {{family->open + role + family->middle},
                             {content, false},
                             {fmt::format(fmt::runtime(family->close), eos_name)}});
  }
  text.push_back({family->open + "assistant" + family->middle});
  return text;
}

}  // namespace tw::llm

#include "llm/text/chat_template.h"

#include <ctime>

#include "llm/text/jinja/printing.h"
#include "llm/text/jinja/render.h"
#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

using jinja::Object;
using jinja::TracedText;

constexpr const char* kContinues = "continue_final_message";
constexpr const char* kNow = "now";
/// Marks the end of a message that is left open. A template that trims loses its space.
constexpr std::string_view kOpenEnd = "\U0010FFFD ";

constexpr const char* kProbe = "Hello";

Json as_parts(const Json& text) { return Json::array({{{"type", "text"}, {"text", text}}}); }

TracedText supplied(const std::string& text) {
  if (!is_utf8(text)) fail("the text is not valid UTF-8");
  return TracedText(text, true);
}

Object to_object(const Json& json) {
  if (json.is_string()) return supplied(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
    fail("the integer {} needs more than 64 bits", json.get<uint64_t>());
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_null()) return jinja::None();
  jinja::Objects values = map(json, to_object);
  if (json.is_array()) return Object::list(std::move(values));
  jinja::Objects keys;
  for (const auto& entry : json.items()) keys.emplace_back(supplied(entry.key()));
  return Object::dict(keys, values);
}

/// Some templates build control tokens from a role, so it must be one that we know.
Object to_message(const Json& json) {
  static const std::vector<std::string> roles = {"system",    "developer",   "user",
                                                 "assistant", "tool",        "function",
                                                 "ipython",   "observation", "model"};
  if (!json.contains("role") || !json["role"].is_string())
    fail("each message must be a dict with a \"role\" that is a string");
  const auto& role = json["role"].get_ref<const std::string&>();
  if (!contains(roles, role)) fail("a role must be one of {}, but is '{}'", join(roles), role);
  const Json content = json.value("content", Json());
  if (!content.is_string() && !content.is_array() && !(content.is_null() && role == "assistant"))
    fail(R"(a message needs "role" and "content", which for the {} is a string or a list of parts)",
         role);
  const Object message = to_object(json);
  const jinja::Collection& entries = *message.as<jinja::Collection>();
  return Object::dict(concat(entries.items, {TracedText("role")}),
                      concat(entries.values, {TracedText(role)}));
}

void mark_open_end(Json& message) {
  Json* text = &message["content"];
  if (text->is_array() && !text->empty() && text->back().contains("text"))
    text = &text->back()["text"];
  if (!text->is_string()) fail("{} needs a last message that ends in text", kContinues);
  text->get_ref<std::string&>() += kOpenEnd;
}

TracedText cut_at_open_end(const TracedText& prompt) {
  const size_t end = prompt.view().rfind(kOpenEnd.substr(0, kOpenEnd.size() - 1));
  if (end == std::string_view::npos)
    fail("the chat template drops the message that is to be continued");
  const TracedText open = prompt.part(0, end);
  return prompt.view().substr(end).starts_with(kOpenEnd) ? open : strip(open, jinja::Ends::Right);
}

std::tm moment_of(const Json& variables) {
  std::tm moment{};
  if (!variables.contains(kNow)) {
    const std::time_t now = std::time(nullptr);
    localtime_r(&now, &moment);
    return moment;
  }
  const std::string text = variables[kNow].is_string() ? variables[kNow].get<std::string>() : "";
  const char* rest = strptime(text.c_str(), "%Y-%m-%d", &moment);
  const bool has_time = rest != nullptr && (*rest == 'T' || *rest == ' ');
  if (rest == nullptr || (has_time ? strptime(rest + 1, "%T", &moment) == nullptr : *rest != '\0'))
    fail("now must be a date such as 2025-01-31 or 2025-01-31T09:30:00, not {}",
         variables[kNow].dump());
  return moment;
}

Object format_moment(const std::tm& moment, jinja::Arguments& given) {
  static const locale_t english = newlocale(LC_TIME_MASK, "C", nullptr);
  const std::string pattern(given.take("format").text().view());
  std::array<char, 1024> text{};
  const size_t size = strftime_l(text.data(), text.size(), pattern.c_str(), &moment, english);
  if (size == 0 && !pattern.empty()) fail("strftime_now cannot write '{}'", pattern);
  return TracedText(std::string_view(text.data(), size));
}

Object raise(jinja::Arguments& given) {
  throw Error(std::string(to_text(given.take("message")).view()));
}

std::vector<Passage> passages_of(const TracedText& text) {
  std::vector<Passage> passages;
  for (size_t at = 0; at < text.size(); ++at) {
    if (at == 0 || text.is_supplied(at) != text.is_supplied(at - 1))
      passages.push_back({"", !text.is_supplied(at)});
    passages.back().text += text.view()[at];
  }
  return passages;
}

}  // namespace

Json content_of(size_t pictures, const std::string& text) {
  if (pictures == 0) return text;
  Json parts = as_parts(text);
  parts.insert(parts.begin(), pictures, {{"type", "image"}});
  return parts;
}

bool Chat::continues() const {
  return variables.contains(kContinues) && to_object(variables[kContinues]).is_true();
}

ChatTemplate::ChatTemplate(std::string_view source, std::map<std::string, std::string> tokens)
    : body_(in_context("the chat template", [&] { return jinja::parse_template(source); })),
      tokens_(std::move(tokens)) {
  needs_parts_ =
      source.find("image") != std::string_view::npos && !shows(kProbe) && shows(as_parts(kProbe));
}

bool ChatTemplate::shows(const Json& content) const {
  try {
    const Chat chat{Json::array({{{"role", "user"}, {"content", content}}})};
    return std::ranges::count(render(chat), kProbe, &Passage::text) > 0;
  } catch (const Error&) {
    return false;
  }
}

bool ChatTemplate::reads(const std::string& variable) const {
  return variable == kContinues || variable == kNow || mentions(body_, variable);
}

std::vector<Passage> ChatTemplate::render(const Chat& chat) const {
  if (!chat.messages.is_array()) fail("the messages must be a list");
  if (chat.messages.empty()) fail("a chat needs at least one message");
  if (!chat.tools.is_null() && !chat.tools.is_array()) fail("the tools must be a list");
  if (!std::ranges::all_of(chat.tools, &Json::is_object)) fail("each tool must be a dict");
  if (!chat.variables.is_object()) fail("the template's variables must be a dict");
  const jinja::WorkLimit limit;
  const bool continues = chat.continues();
  jinja::Objects messages;
  for (Json message : chat.messages) {
    if (needs_parts_ && message.contains("content") && message["content"].is_string())
      message["content"] = as_parts(message["content"]);
    if (continues && messages.size() + 1 == chat.messages.size() && message.is_object())
      mark_open_end(message);
    messages.push_back(to_message(message));
  }
  const auto tell_time = std::bind_front(format_moment, moment_of(chat.variables));
  jinja::Namespace variables{{{"add_generation_prompt", !continues},
                              {"documents", jinja::None()},
                              {"raise_exception", jinja::Function(raise)},
                              {"strftime_now", jinja::Function(tell_time)}}};
  for (const auto& [name, token] : tokens_) variables.attributes[name] = TracedText(token);
  for (const auto& entry : chat.variables.items()) {
    if (entry.key() != kContinues && entry.key() != kNow)
      variables.attributes[entry.key()] = to_object(entry.value());
  }
  variables.attributes["messages"] = Object::list(std::move(messages));
  variables.attributes["tools"] = to_object(chat.tools);
  const TracedText prompt =
      in_context("the chat template", [&] { return jinja::render(body_, variables); });
  return passages_of(continues ? cut_at_open_end(prompt) : prompt);
}

}  // namespace tw::llm

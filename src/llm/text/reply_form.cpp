#include "llm/text/reply_form.h"

#include "llm/text/grammar/schema.h"
#include "support/error.h"

namespace tw::llm {
namespace {

/// A model wants a little, and could stall in a lot.
Pattern few_spaces() { return repeated(one_of(CharacterSet(U"\n\n  ")), 0, 2); }

Pattern add_answer(Grammar& grammar, const AnswerFormat& format) {
  const std::array given = {format.json, format.schema.has_value(), format.grammar.has_value(),
                            format.regex.has_value()};
  if (std::ranges::count(given, true) > 1) fail("give only one of json, schema, grammar and regex");
  if (format.regex)
    return in_context("the regular expression", [&] { return parse_regex(*format.regex); });
  if (format.grammar)
    return in_context("the grammar", [&] { return add_gbnf(grammar, *format.grammar); });
  const Json schema = format.schema.value_or(Json{{"type", {"object", "array"}}});
  return in_turn(
      {few_spaces(), in_context("the schema", [&] { return add_schema(grammar, schema); })});
}

Pattern add_calls(Grammar& grammar, const CallFormat& format, const ReplyShape& shape) {
  std::vector<Pattern> tools;
  for (const auto& tool : shape.schemas.items()) {
    const Pattern arguments = in_context(fmt::format("the parameters of '{}'", tool.key()), [&] {
      Json schema = tool.value();
      if (schema.is_object()) schema["type"] = "object";
      return add_schema(grammar, schema);
    });
    tools.push_back(in_turn({exactly(tool.key() + format.before_arguments), arguments}));
  }
  const Pattern call =
      grammar.add(in_turn({exactly(format.opener + format.before_name), any_of(tools),
                           exactly(format.after_arguments + format.closer)}));
  const bool repeats = shape.allows_several_calls && !format.opener.empty();
  return repeats ? in_turn({call, repeated(in_turn({few_spaces(), call}), 0)}) : call;
}

/// An answer in free text, calls, or the one and then the others.
Pattern add_text_or_calls(Grammar& grammar, const CallFormat& format, const Pattern& calls) {
  if (!format.opener.empty()) return in_turn({grammar.text_without(format.opener), maybe(calls)});
  const Pattern text =
      in_turn({one_of(~CharacterSet(U"{{\t\r  ")), repeated(one_of(~CharacterSet()), 0)});
  return any_of({text, calls});
}

/// Whether the end of the prompt has opened thoughts (true), has closed them (false), or has none.
std::optional<bool> is_in_thoughts(std::string_view end, const ThoughtMarks& marks) {
  const size_t opened = end.rfind(marks.opener);
  if (end.find(marks.closer, opened == std::string_view::npos ? 0 : opened) !=
      std::string_view::npos)
    return false;
  return opened == std::string_view::npos ? std::nullopt : std::optional(true);
}

/// `needs_sign` leaves out the marks that the template does not know.
ReplyShape shape_of_thoughts(std::string_view end, std::string_view source, bool needs_sign) {
  ReplyShape shape;
  for (const ThoughtMarks& marks : thought_marks()) {
    const std::optional<bool> is_open = is_in_thoughts(end, marks);
    if (is_open == true) return {{marks}, true};
    if (!needs_sign || (!is_open && source.find(marks.closer) != std::string_view::npos))
      shape.thoughts.push_back(marks);
  }
  return shape;
}

Pattern add_thoughts(Grammar& grammar, const ReplyShape& shape) {
  const Pattern thoughts = any_of(map(shape.thoughts, [&](const ThoughtMarks& marks) {
    return in_turn({exactly(shape.starts_in_thoughts ? "" : marks.opener),
                    grammar.text_without(marks.closer), exactly(marks.closer), few_spaces()});
  }));
  return shape.starts_in_thoughts ? thoughts : maybe(thoughts);
}

/// `answer` is null where it must call a tool.
Pattern add_messages(Grammar& grammar, const Pattern& answer, const Pattern& calls,
                     bool may_think) {
  const Pattern thoughts =
      in_turn({exactly(channels::kThoughts), grammar.text_without(channels::kMessageEnd),
               exactly(channels::kNextMessage)});
  const Pattern last =
      answer ? any_of({in_turn({exactly(channels::kAnswer), answer}), calls}) : calls;
  return may_think ? in_turn({maybe(thoughts), last}) : last;
}

Json callable_tools(const Chat& chat) {
  Json all = schemas_of(chat.tools);
  const std::string& choice = chat.tool_choice;
  if (choice == "none") return Json::object();
  if (choice == "auto" || (choice == "required" && !all.empty())) return all;
  if (!all.contains(choice)) fail("tool_choice is '{}', but there is no such tool", choice);
  return {{choice, all[choice]}};
}

bool is_strict(const Json& tool) {
  return (tool.contains("function") ? tool["function"] : tool).value("strict", Json()) == true;
}

/// Any object will do for each tool that is not strict.
Json free_arguments(const Json& tools) {
  Json schemas = schemas_of(filter(tools.get<std::vector<Json>>(), std::not_fn(is_strict)));
  for (Json& schema : schemas) schema = Json::object();
  return schemas;
}

}  // namespace

const CallFormat& call_format_of(std::string_view source, const Tokenizer& tokenizer) {
  const std::vector<CallFormat>& all = call_formats();
  auto found = std::ranges::find_if(all, [&](const CallFormat& each) {
    return source.find(each.sign) != std::string_view::npos;
  });
  if (found == all.end())
    found = std::ranges::find_if(
        all, [&](const CallFormat& each) { return tokenizer.find(each.sign).has_value(); });
  return found != all.end() ? *found : *std::ranges::find(all, "<tool_call>", &CallFormat::sign);
}

ReplyForm form_of_completion(const AnswerFormat& format) {
  if (!format.is_set()) return {};
  Grammar grammar;
  grammar.rules[0] = add_answer(grammar, format);
  return {.grammar = std::move(grammar)};
}

ReplyForm form_of_reply(const AnswerFormat& format, const Chat& chat,
                        const std::vector<Passage>& prompt, std::string_view source,
                        const Tokenizer& tokenizer) {
  const Json schemas = callable_tools(chat);
  const bool must_call = !schemas.empty() && chat.tool_choice != "auto";
  const bool has_grammar = format.is_set() || must_call ||
                           (!schemas.empty() && std::ranges::any_of(chat.tools, is_strict));
  ReplyShape shape =
      shape_of_thoughts(prompt.empty() ? "" : prompt.back().text, source, has_grammar);
  // Thoughts could use up the tokens, and leave json=True only the time to write "{}".
  if (format.json && !shape.starts_in_thoughts) shape.thoughts.clear();
  shape.schemas = schemas;
  shape.allows_several_calls =
      chat.allows_several_calls && (!must_call || chat.tool_choice == "required");
  shape.has_channels =
      source.find(channels::kAnswer) != std::string_view::npos && !chat.continues();
  shape.allows_several_calls &= !shape.has_channels;
  if (!has_grammar) return {shape, {}, !chat.continues()};

  Grammar grammar;
  Pattern answer = format.is_set() && !must_call ? add_answer(grammar, format) : nullptr;
  const CallFormat& style = call_format_of(source, tokenizer);
  ReplyShape held = shape;
  if (!must_call && !schemas.empty()) held.schemas.update(free_arguments(chat.tools));
  const Pattern calls = schemas.empty() ? any_of({}) : add_calls(grammar, style, held);
  if (shape.has_channels) {
    if (!answer && !must_call) answer = repeated(one_of(~CharacterSet()), 0);
    grammar.rules[0] = add_messages(grammar, answer, calls, !format.json);
  } else {
    const Pattern body = must_call ? calls
                         : answer  ? any_of({answer, calls})
                                   : add_text_or_calls(grammar, style, calls);
    grammar.rules[0] = in_turn({add_thoughts(grammar, shape), body});
  }
  return {shape, std::move(grammar), !chat.continues()};
}

}  // namespace tw::llm

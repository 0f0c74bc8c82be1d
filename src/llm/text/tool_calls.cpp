#include "llm/text/tool_calls.h"

#include "support/algorithm.h"
#include "support/error.h"

namespace tw::llm {
namespace {

/// Takes the text up to the mark off the front, and the mark too.
std::string_view cut_at(std::string_view& text, std::string_view mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) fail("a call lacks {}", mark);
  const std::string_view before = text.substr(0, at);
  text.remove_prefix(at + mark.size());
  return before;
}

bool has(std::string_view text, std::string_view mark) {
  return text.find(mark) != std::string_view::npos;
}

Json call_of(std::string_view name, Json arguments) {
  return {{"name", without_spaces(name)}, {"arguments", std::move(arguments)}};
}

std::string_view python_constant_as_json(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

/// Takes a Python string off the front, and spells it as JSON does.
std::string take_python_string(std::string_view& text) {
  std::string spelt = "\"";
  size_t at = 1;
  for (; at < text.size() && text[at] != text[0]; ++at) {
    const std::string_view pair = text.substr(at, 2);
    if (text[at] == '\\') {
      spelt += pair == "\\'" ? "'" : pair == "\\x" ? "\\u00" : pair;
      ++at;
    } else {
      spelt += text[at] == '"' ? "\\\"" : text[at] == '\n' ? "\\n" : text.substr(at, 1);
    }
  }
  if (at >= text.size()) fail("a string does not end");
  text.remove_prefix(at + 1);
  return spelt + '"';
}

/// `[f(a='x', b=True)]` becomes `[{"name": "f", "arguments": {"a": "x", "b": true}}]`.
std::string python_as_json(std::string_view text) {
  std::string json;
  while (!text.empty()) {
    if (text[0] == '"' || text[0] == '\'') {
      json += take_python_string(text);
      continue;
    }
    const std::string_view word =
        text.substr(0, std::max<size_t>(text.find_first_of("\"'()[]{},:= \n"), 1));
    text = without_spaces(text.substr(word.size()));
    if (text.starts_with('(') || text.starts_with('=')) {
      json += text[0] == '(' ? fmt::format(R"({{"name":"{}","arguments":{{)", word)
                             : fmt::format(R"("{}":)", word);
      text.remove_prefix(1);
    } else {
      json += word == ")" ? "}}" : python_constant_as_json(word);
    }
  }
  return json;
}

/// `call:f{a:<|"|>x<|"|>,b:[1]}`, whose keys and strings are not JSON's. Plain JSON will do too.
Json read_gemma_call(std::string_view text) {
  constexpr std::string_view kQuote = "<|\"|>";
  cut_at(text, "call:");
  const std::string_view name = text.substr(0, text.find('{'));
  text.remove_prefix(name.size());
  std::string json;
  for (std::string_view rest = text; !rest.empty(); rest = without_spaces(rest)) {
    if (rest.starts_with(kQuote)) {
      rest.remove_prefix(kQuote.size());
      json += dump_json(cut_at(rest, kQuote));
      continue;
    }
    const std::string_view word = rest.substr(0, std::max<size_t>(rest.find_first_of("{}[],:"), 1));
    rest.remove_prefix(word.size());
    json += rest.starts_with(':') ? dump_json(without_spaces(word)) : std::string(word);
  }
  return call_of(name, parse_json(Json::accept(text) ? std::string(text) : json, "a call"));
}

/// `<function=f><parameter=a>x</parameter></function>`. Only the schema tells "1" from 1.
Json read_tagged_call(std::string_view text, const Json& schemas) {
  cut_at(text, "<function=");
  const std::string name(cut_at(text, ">"));
  Json arguments = Json::object();
  while (has(text, "<parameter=")) {
    cut_at(text, "<parameter=");
    const std::string key(cut_at(text, ">"));
    std::string_view value = cut_at(text, "</parameter>");
    if (value.starts_with('\n')) value.remove_prefix(1);
    if (value.ends_with('\n')) value.remove_suffix(1);
    const Json::json_pointer type = Json::json_pointer() / name / "properties" / key / "type";
    const bool is_text = schemas.contains(type) && schemas[type] == "string";
    const std::string json(python_constant_as_json(value));
    arguments[key] = !is_text && Json::accept(json) ? parse_json(json, key) : Json(value);
  }
  cut_at(text, "</function>");
  return call_of(name, arguments);
}

/// One call or a list of them, as objects with a name and arguments.
Json as_json(std::string_view text, const Json& schemas) {
  if (text.starts_with("<function=")) return read_tagged_call(text, schemas);
  if (text.starts_with("call:")) return read_gemma_call(text);
  if (text.starts_with('{') || text.starts_with('['))
    return parse_json(Json::accept(text) ? std::string(text) : python_as_json(text), "a call");
  if (has(text, "<｜tool▁sep｜>")) {
    Json calls = Json::array();
    while (has(text, "<｜tool▁sep｜>")) {
      cut_at(text, "<｜tool▁sep｜>");
      const std::string_view name = cut_at(text, "```json");
      calls.push_back(call_of(name, parse_json(cut_at(text, "```<｜tool▁call▁end｜>"), "a call")));
    }
    return calls;
  }
  const std::string_view head = cut_at(text, "[ARGS]");
  return call_of(head.substr(0, head.find("[CALL_ID]")), parse_json(text, "a call"));
}

ToolCall to_tool_call(const Json& json, const Json& schemas) {
  if (!json.contains("name") || !json["name"].is_string() ||
      !schemas.contains(json["name"].get<std::string>()))
    fail("a call names no tool");
  Json arguments = json.value("arguments", json.value("parameters", Json::object()));
  if (arguments.is_string()) arguments = parse_json(arguments.get<std::string>(), "a call");
  if (!arguments.is_object()) fail("a call's arguments are no object");
  return {"", json["name"], arguments};
}

}  // namespace

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

Json to_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", call_of(call.name, call.arguments)}};
}

Json schemas_of(const Json& tools) {
  Json schemas = Json::object();
  for (const Json& tool : tools) {
    const Json& function = tool.contains("function") ? tool["function"] : tool;
    if (!function.contains("name") || !function["name"].is_string())
      fail(R"(each tool must be a function with a "name")");
    const Json schema = function.value("parameters", Json());
    schemas[function["name"].get<std::string>()] =
        schema.is_null() ? Json{{"additionalProperties", false}} : schema;
  }
  return schemas;
}

std::vector<ToolCall> read_calls(std::string_view text, const Json& schemas) {
  try {
    const Json found = as_json(without_spaces(text), schemas);
    return map(found.is_array() ? found : Json::array({found}),
               [&](const Json& call) { return to_tool_call(call, schemas); });
  } catch (const Error&) {
    return {};
  }
}

}  // namespace tw::llm

#pragma once

#include "llm/text/json.h"

namespace tw::llm {

struct ToolCall {
  std::string id;
  std::string name;
  /// An object.
  Json arguments;
};

/// As a template takes it in a message.
Json to_json(const ToolCall& call);

/// The schema of each tool's arguments, by its name. A tool may stand in OpenAI's wrapper or not.
Json schemas_of(const Json& tools);

/// What stands between the marks of a call: JSON, Python's calls, or a family's own tags. Gives
/// nothing unless all of it is calls of the tools in `schemas`.
std::vector<ToolCall> read_calls(std::string_view text, const Json& schemas);

std::string_view without_spaces(std::string_view text);

}  // namespace tw::llm

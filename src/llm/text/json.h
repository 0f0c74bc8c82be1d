#pragma once

#include <nlohmann/json.hpp>

namespace tw::llm {

using Json = nlohmann::ordered_json;

/// `what` names it in an error. It limits the depth, and the number of keys in one object.
Json parse_json(std::string_view text, std::string_view what);
/// U+FFFD stands for bytes that make no character.
std::string dump_json(const Json& json);

}  // namespace tw::llm

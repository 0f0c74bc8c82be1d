#pragma once

#include "llm/text/grammar/grammar.h"
#include "llm/text/json.h"

namespace tw::llm {

/// Texts that are valid under the JSON Schema, though not all of them: an object has its properties
/// in the schema's order, and no others if it lists any. A keyword that it cannot keep is an error.
Pattern add_schema(Grammar& grammar, const Json& schema);

}  // namespace tw::llm

#pragma once

// Runs a template as transformers runs a chat template with jinja2, in its immutable sandbox. What
// is not supported is an error.

#include "llm/text/jinja/syntax.h"

namespace tw::llm::jinja {

/// An error names the line. Under a WorkLimit, its time and its memory are bounded.
TracedText render(const Syntax& body, const Namespace& variables);

}  // namespace tw::llm::jinja

#pragma once

// The text files of an export.

#include "graph/graph.h"

namespace tw {

/// Puts the name wherever the text says "mymodel".
std::string with_name(std::string_view text, const std::string& name);

/// The interface, which still has "mymodel" for its name.
std::string header_template(bool is_language_model);

/// A C program that runs the model once.
std::string example_program(const Graph& graph, const std::string& name);

}  // namespace tw

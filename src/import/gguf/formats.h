#pragma once

// GGML's numbers for tensor types.

#include "ops/quantized/formats.h"

namespace tw::gguf {

/// Null for a type that we do not run.
const WeightFormat* find_format(std::uint32_t type);

/// Also for the types that we only know by name.
std::string type_name(std::uint32_t type);
std::vector<std::string> format_names();

/// GGML's number for one of those.
std::uint32_t type_named(std::string_view name);

}  // namespace tw::gguf

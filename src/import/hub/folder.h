#pragma once

// A model as transformers saves it: config.json, tokenizer.json and safetensors.

#include "import/gguf/file.h"

namespace tw::hub {

/// Gives it GGUF's keys and names. Weights stay where they are mapped. An error names the file.
gguf::File read_folder(const std::string& path);

}  // namespace tw::hub

#pragma once

// A model as transformers saves it: config.json, tokenizer.json and safetensors.

#include "import/gguf/file.h"

namespace tw::hub {

struct Checkpoint {
  gguf::File model;
  /// For a model whose pictures we can read.
  std::optional<gguf::File> projector;
};

// These give GGUF's keys and names. Weights stay where they are mapped. An error names the file.
Checkpoint read_folder(const std::string& path);
/// As PEFT saves one for a model of this architecture.
gguf::File read_adapter(const std::string& path, std::string_view architecture);

}  // namespace tw::hub

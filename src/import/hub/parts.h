#pragma once

// The three parts of reading a folder. Each may throw the JSON library's exceptions.

#include <nlohmann/json.hpp>

#include "import/gguf/file.h"

namespace tw::hub {

using Document = nlohmann::json;

Document parse_document(std::string_view text);

/// Null stands for absent.
template <class T>
T value_or(const Document& object, const std::string& key, T fallback) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>()
                                                        : std::move(fallback);
}
inline Document member_of(const Document& object, const std::string& key) {
  return object.contains(key) ? object[key] : Document();
}

gguf::TensorInfo vector_tensor(const std::vector<float>& values);

/// From config.json.
void add_config(gguf::File& model, const Document& config);

using NamedTensors = std::map<std::string, gguf::TensorInfo>;
void read_safetensors(const Bytes& file, NamedTensors& tensors);
/// It needs the architecture.
void add_tensors(gguf::File& model, const NamedTensors& tensors, bool is_tied);

/// From tokenizer.json and tokenizer_config.json.
void add_tokenizer(gguf::File& model, const Document& tokenizer, const Document& settings);

}  // namespace tw::hub

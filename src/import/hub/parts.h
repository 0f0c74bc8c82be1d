#pragma once

// The parts of reading a folder. Each may throw the JSON library's exceptions.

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

/// Sets keys that start with `prefix`, from the members of documents that are not null.
struct KeyCopier {
  using Names = std::vector<std::pair<std::string, std::string>>;

  // Each pair is a member's name, and the key's.
  void integers(const Document& from, const Names& names) const;
  void reals(const Document& from, const Names& names) const;
  void set(const std::string& name, const std::vector<int64_t>& values) const {
    file.set_integers(prefix + name, values);
  }

  gguf::File& file;
  std::string prefix;
};

/// From config.json, or from its part for the text.
void add_config(gguf::File& model, const Document& given);
/// `rotary` is the part of `config` for RoPE.
void add_rotary(const KeyCopier& keys, const Document& config, const Document& rotary);

using NamedTensors = std::map<std::string, gguf::TensorInfo>;
void read_safetensors(const Bytes& file, NamedTensors& tensors);
/// Another view of a tensor's elements, which is copied when it is read. `strides` and `first`
/// count elements.
gguf::TensorInfo rearranged(const gguf::TensorInfo& tensor, const Dims& dims, const Dims& strides,
                            int64_t first = 0);
/// Takes a number and its dot off the front of `name`, if `prefix` comes before them.
std::optional<int64_t> take_index(std::string& name, std::string_view prefix);
/// By the table's entry for all of the name, or for all before its last dot. A name that it does
/// not know stays, and is refused later as one that has no place.
std::string renamed(const std::string& name, const std::map<std::string, std::string>& table);

/// GGUF's name for a tensor of the decoder.
std::string decoder_name(std::string name, std::string_view architecture);
/// It needs the keys. Towers for pictures and sound are left out.
void add_tensors(gguf::File& model, const NamedTensors& tensors, bool is_tied);

/// Whether config.json has a tower that we can run.
bool has_tower(const Document& config);
/// `processor` is how the pictures are prepared.
void add_tower(gguf::File& projector, const Document& config, const Document& processor,
               const NamedTensors& tensors);

/// From tokenizer.json and tokenizer_config.json.
void add_tokenizer(gguf::File& model, const Document& tokenizer, const Document& settings);

}  // namespace tw::hub

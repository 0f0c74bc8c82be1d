#pragma once

// The numbers that every family has, checked.

#include "import/gguf/file.h"
#include "ops/attention/paged_attention.h"

namespace tw::families {

struct Settings {
  std::string architecture;
  int64_t context = 0;
  /// Whether it is longer than the one that the model was first trained for.
  bool is_context_long = false;
  int64_t vocabulary = 0;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  /// These two have an entry for each layer.
  std::vector<int64_t> cache_heads;
  std::vector<int64_t> hidden_widths;
  /// How many tokens of a prompt share one pass over the keys.
  int64_t attention_tile = 0;

  // The rest is not the file's to say.
  CacheType cache_type = CacheType::Halves;
  /// How many vectors of `width` a picture has for each of its tokens. Zero takes no pictures.
  int64_t feature_levels = 0;
  int64_t adapters = 0;
  /// Whether the graph has the inputs of `tables_of_one_text`, and the logits as its only output.
  bool is_for_one_text = false;

  int64_t feature_size() const { return feature_levels * width; }
};

/// `context` takes the place of the one that the model was trained for. Fails with the list of the
/// architecture and the types that we do not support, if there are any.
Settings read_settings(const gguf::File& file, std::optional<int64_t> context = {});

}  // namespace tw::families

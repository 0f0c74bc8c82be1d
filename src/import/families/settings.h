#pragma once

// The numbers that every family has, checked.

#include "import/gguf/file.h"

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
  /// What `plan_attention` must be given for this model.
  int64_t attention_tile = 0;
};

/// `context` takes the place of the one that the model was trained for. Fails with the list of the
/// architecture and the types that we do not support, if there are any.
Settings read_settings(const gguf::File& file, std::optional<int64_t> context = {});

}  // namespace tw::families

#pragma once

// The numbers and choices that make a decoder, checked.

#include "import/gguf/file.h"
#include "ops/rotary.h"

namespace tw::gguf {

struct RotarySettings : RotaryOptions {
  /// The tensor that divides each frequency, if the file has it.
  std::string divisors;
};

struct Settings {
  std::string architecture;
  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  /// These two have an entry per layer. A layer without heads has a short convolution instead.
  std::vector<int64_t> cache_heads;
  std::vector<int64_t> hidden_widths;
  int64_t convolution_taps = 0;
  bool normalizes_heads = false;
  std::string final_norm;
  double epsilon = 0;
  RotarySettings rotary;

  double embedding_scale = 1;
  double attention_scale = 1;
  double residual_scale = 1;
  double logit_scale = 1;
};

inline constexpr int64_t kMaxConvolutionTaps = 16;

/// `context` takes the place of the one that the model was trained for. Fails with the list of all
/// that we do not support, if there is any.
Settings read_settings(const File& file, std::optional<int64_t> context = {});

}  // namespace tw::gguf

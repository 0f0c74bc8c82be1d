#pragma once

// Each family is the function that PyTorch would call `forward`. It returns the logits.

#include "import/families/block.h"

namespace tw::families {

Buffer llama(Decoder& model);
Buffer qwen(Decoder& model);
Buffer qwen35(Decoder& model);
Buffer granite(Decoder& model);
Buffer lfm2(Decoder& model);
Buffer mistral3(Decoder& model);
Buffer phi3(Decoder& model);
Buffer smollm3(Decoder& model);
Buffer gemma3(Decoder& model);
Buffer gemma4(Decoder& model);
Buffer gpt_oss(Decoder& model);

using Forward = Buffer (*)(Decoder& model);
/// By the names of their architectures.
const std::vector<std::pair<std::string, Forward>>& all_families();

}  // namespace tw::families

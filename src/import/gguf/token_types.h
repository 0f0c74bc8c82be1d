#pragma once

#include <cstdint>

namespace tw::gguf {

/// The numbers in "tokenizer.ggml.token_type".
enum TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

}  // namespace tw::gguf

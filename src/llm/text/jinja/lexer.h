#pragma once

#include "llm/text/jinja/object.h"

namespace tw::llm::jinja {

struct TemplateLexeme {
  /// Data is the text between tags. A Sign is an operator or a bracket.
  enum class Kind : std::uint8_t {
    Data,
    OpenOutput,
    OpenStatement,
    Close,
    Name,
    Literal,
    Sign,
    End
  };
  Kind kind = Kind::End;
  std::string spelling;
  /// Of Data or a Literal.
  Object value;
  int line = 0;
};

/// Treats white space as transformers has jinja2 do, with `trim_blocks` and `lstrip_blocks`.
std::vector<TemplateLexeme> scan(std::string_view source);

}  // namespace tw::llm::jinja

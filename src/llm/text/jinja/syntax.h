#pragma once

#include "llm/text/jinja/object.h"

namespace tw::llm::jinja {

/// An expression or a statement. Each kind lists its parts.
struct Syntax {
  enum class Kind : std::uint8_t {
    Literal,
    Name,
    List,
    Tuple,
    /// Keys and values in turn.
    Dict,
    /// The object. The attribute is the name.
    Attribute,
    /// The object and the index.
    Item,
    /// The object, and the start, the stop and the step.
    Slice,
    /// The function, and then the arguments.
    Call,
    /// The operand, and then the arguments. Both have a name.
    Filter,
    Test,
    /// An argument with a name, which may be "*" or "**", or a macro's parameter with a default.
    Keyword,
    /// One operand or two. The name is the sign.
    Operator,
    /// Operands, of which each but the first is a Keyword that is named after its sign.
    Comparison,
    /// The condition, and the two values or bodies.
    If,
    /// Statements in order.
    Body,
    Output,
    /// The target, the items, their condition, the body, and the body for no items.
    For,
    /// The target and the value.
    Set,
    /// A body in a scope of its own, whose output is the value.
    Capture,
    /// The body, and then the parameters. The value is a function.
    Macro,
    Break,
    Continue,
  };

  Kind kind = Kind::Body;
  std::vector<Syntax> parts;
  std::string name;
  Object literal;
  int line = 0;
  int depth = 0;
};

/// Whether a variable of this name appears.
bool mentions(const Syntax& node, std::string_view name);

/// A Body. An error names the line.
Syntax parse_template(std::string_view source);

}  // namespace tw::llm::jinja

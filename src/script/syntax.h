#pragma once

// The syntax tree of the part of Python that scripts use.

#include "script/lexer.h"

namespace tw::script {

/// An expression.
struct SyntaxNode {
  enum class Kind : std::uint8_t {
    Absent,
    Name,
    Number,
    String,
    Attribute,    // items[0].text
    Call,         // items[0](items[1], ...)
    Keyword,      // text=items[0] in a call, or text: items[0] in a signature
    Starred,      // *items[0]
    Subscript,    // items[0][items[1]]
    Slice,        // items[0]:items[1]
    Tuple,        // or a list
    Dict,         // keys and values in turn
    Operator,     // text, with one or two operands
    Conditional,  // items[1] if items[0] else items[2]
  };
  Kind kind = Kind::Absent;
  Position at = 0;
  std::string text;
  std::vector<SyntaxNode> items;
  /// The height of the tree, which is limited so that recursion over it is safe.
  int height = 1;

  explicit operator bool() const { return kind != Kind::Absent; }
};

struct Statement {
  enum class Kind : std::uint8_t {
    Expression,  // value
    Assign,      // target: annotation = value; `a += b` is read as `a = a + b`
    For,         // for target in value: body
    With,        // with value as target: body
    If,          // if value: body, else: otherwise
    While,       // while value: body
    Break,
    Continue,
    Return,  // return value
    Define,  // def target(value): body, where value is a tuple of Keyword nodes
  };
  Kind kind = Kind::Expression;
  Position at = 0;
  SyntaxNode target;
  SyntaxNode annotation;
  SyntaxNode value;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct FunctionSyntax {
  std::string name;
  Position at = 0;
  /// The names in `def f[n, m](...)`.
  std::vector<SyntaxNode> sizes;
  /// Keyword nodes, whose second item is a default value.
  std::vector<SyntaxNode> params;
  std::vector<Statement> body;
};

FunctionSyntax read_function(const Line& line);
std::vector<Statement> read_statements(const Line& line);
/// Reads an expression that is written inside the string at `at`.
SyntaxNode read_quoted_expression(std::string_view text, Position at);
/// "a.b.c" for such a chain of attributes, and otherwise nothing.
std::string dotted_name(const SyntaxNode& node);

}  // namespace tw::script

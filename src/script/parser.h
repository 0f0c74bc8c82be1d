#pragma once

// TensorIR script to IR. docs/script.md lists what is accepted.

#include "ir/stmt.h"

namespace tw {

/// A value that a script captures from the Python around it. A vector is a tuple or a list.
struct ScriptConstant {
  std::variant<bool, int64_t, double, std::string, std::vector<ScriptConstant>> value;
};

struct ParseOptions {
  /// For error messages: where the text comes from, and the number of its first line there.
  std::string file = "<script>";
  int first_line = 1;
  /// The one function to read. It needs no decorator.
  std::string function;
  /// By name. A name may be dotted, such as "config.width".
  std::map<std::string, ScriptConstant> constants;
};

/// Every `@T.prim_func` at the top level or in a class, in order. Other Python is skipped.
/// An error shows the file, the line and a caret.
std::vector<Function> parse_module(std::string_view text, const ParseOptions& options = {});

/// The function that `options` names, or else the only one, or else the one called "main".
Function parse_function(std::string_view text, const ParseOptions& options = {});

}  // namespace tw

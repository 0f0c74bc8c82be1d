#pragma once

// Pieces of C-like source that know when they need parentheses.

#include <cstdint>
#include <string>
#include <vector>

namespace tw {

/// From the tightest to the loosest.
enum class Binding : std::uint8_t { Atom, Prefix, Product, Sum, Bits, Comparison, And, Or, Choice };

struct Text {
  std::string code;
  Binding binding = Binding::Atom;

  /// In parentheses, unless it binds at least as tightly as `loosest`.
  std::string within(Binding loosest) const { return binding <= loosest ? code : "(" + code + ")"; }
};

Text call_text(std::string_view function, const std::vector<Text>& arguments);
Text prefix_text(std::string_view sign, const Text& operand);
/// Has the parentheses that any of the languages needs, and those that compilers ask for.
Text infix_text(const Text& left, std::string_view sign, const Text& right);

/// Indented lines, which are broken where they would be too long.
class Lines {
 public:
  void add(std::string_view line);
  /// Adds `header {`.
  void open(std::string_view header);
  /// Adds `} else {`.
  void otherwise();
  void close(std::string_view suffix = "");
  /// Adds `start(items) {`, with an item per line unless all fit on one.
  void open_list(std::string_view start, const std::vector<std::string>& items);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t indent_ = 0;
};

}  // namespace tw

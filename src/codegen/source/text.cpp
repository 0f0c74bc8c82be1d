#include "codegen/source/text.h"

#include <fmt/format.h>

#include "support/algorithm.h"

namespace tw {
namespace {

constexpr size_t kColumns = 100;
constexpr size_t kIndent = 2;

Binding binding_of(std::string_view sign) {
  if (sign == "*" || sign == "/" || sign == "%") return Binding::Product;
  if (sign == "+" || sign == "-") return Binding::Sum;
  if (sign == "==" || sign == "!=" || sign == "<" || sign == "<=") return Binding::Comparison;
  if (sign == "&&") return Binding::And;
  return sign == "||" ? Binding::Or : Binding::Bits;
}

/// The space after an operator or a comma that lies in the fewest brackets, among those in the
/// later part of the room. Zero if there is none.
size_t best_break(std::string_view line, size_t room) {
  size_t best = 0;
  int best_depth = INT32_MAX;
  int depth = 0;
  for (size_t i = 1; i < line.size() && (i <= room || best == 0); ++i) {
    if (line[i - 1] == '(' || line[i - 1] == '[') ++depth;
    if (line[i - 1] == ')' || line[i - 1] == ']') --depth;
    if (line[i] != ' ' ||
        std::string_view(",+-*/=?:&|").find(line[i - 1]) == std::string_view::npos)
      continue;
    if (depth <= best_depth || best < room / 3) {
      best = i;
      best_depth = depth;
    }
  }
  return best;
}

}  // namespace

Text call_text(std::string_view function, const std::vector<Text>& arguments) {
  return {fmt::format("{}({})", function,
                      join(map(arguments, [](const Text& each) { return each.code; })))};
}

Text prefix_text(std::string_view sign, const Text& operand) {
  return {std::string(sign) + operand.within(Binding::Atom), Binding::Prefix};
}

Text infix_text(const Text& left, std::string_view sign, const Text& right) {
  const Binding own = binding_of(sign);
  // WGSL lets no bitwise operator stand beside a logical one.
  const auto set_off = [](const Text& side) {
    return side.binding == Binding::Bits ? Text{side.within(Binding::Atom)} : side;
  };
  if (own > Binding::Comparison &&
      (left.binding == Binding::Bits || right.binding == Binding::Bits))
    return infix_text(set_off(left), sign, set_off(right));
  Binding loosest = Binding::Prefix;
  if (own == Binding::Sum) loosest = Binding::Product;
  if (own == Binding::Comparison) loosest = Binding::Sum;
  if (own > Binding::Comparison) loosest = Binding::Comparison;
  const bool chains = left.binding == own && own != Binding::Bits && own != Binding::Comparison;
  return {fmt::format("{} {} {}", chains ? left.code : left.within(loosest), sign,
                      right.binding == own && own > Binding::Comparison ? right.code
                                                                        : right.within(loosest)),
          own};
}

void Lines::add(std::string_view line) {
  size_t indent = line.empty() ? 0 : indent_;
  while (indent + line.size() > kColumns && !line.starts_with("//")) {
    const size_t end = best_break(line, kColumns - std::min(indent, kColumns / 2));
    if (end == 0) break;
    text_.append(indent, ' ').append(line.substr(0, end)).append("\n");
    line.remove_prefix(end + 1);
    indent = indent_ + 2 * kIndent;
  }
  text_.append(indent, ' ').append(line).append("\n");
}

void Lines::open(std::string_view header) {
  add(std::string(header) + " {");
  indent_ += kIndent;
}

void Lines::otherwise() {
  indent_ -= kIndent;
  open("} else");
}

void Lines::close(std::string_view suffix) {
  indent_ -= kIndent;
  add("}" + std::string(suffix));
}

void Lines::open_list(std::string_view start, const std::vector<std::string>& items) {
  const std::string whole = fmt::format("{}({})", start, join(items));
  if (whole.size() + 2 <= kColumns || items.empty()) {
    open(whole);
    return;
  }
  text_ += fmt::format("{}(\n    {}) {{\n", start, join(items, ",\n    "));
  indent_ += kIndent;
}

}  // namespace tw

#include "llm/text/jinja/printing.h"

#include <cmath>
#include <list>
#include <numeric>

#include "support/error.h"
#include "support/text.h"

namespace tw::llm::jinja {
namespace {

std::string spell_real(double real) {
  if (std::isnan(real)) return "nan";
  const std::string shortest = fmt::format("{}", real);
  return shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest;
}

/// Null unless the character is among `plain`, whose letters are in `letters`.
std::optional<std::string> short_escape(char32_t character, std::u32string_view plain,
                                        std::string_view letters) {
  const size_t at = plain.find(character);
  return at == std::u32string_view::npos ? std::nullopt
                                         : std::optional(std::string{'\\', letters[at]});
}

TracedText quoted(const TracedText& text) {
  const auto has = [&](char mark) { return text.view().find(mark) != std::string_view::npos; };
  const std::string quote = has('\'') && !has('"') ? "\"" : "'";
  TracedText result(quote);
  result += text.respelled([&](char32_t character) {
    const auto code = static_cast<uint32_t>(character);
    if (to_utf8(character) == quote) return "\\" + quote;
    if (const auto escape = short_escape(character, U"\\\n\r\t", "\\nrt")) return *escape;
    if (is_printable(character)) return to_utf8(character);
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
  return result.append(quote);
}

TracedText represent(const Object& value) {
  if (value.is<Undefined>()) return TracedText("Undefined");
  if (!value.is<String>()) return to_text(value);
  const TracedText text = quoted(value.text());
  return value.as<String>()->is_markup ? (TracedText("Markup(") += text).append(")") : text;
}

TracedText spell_collection(const Collection& collection) {
  std::vector<TracedText> parts = map(collection.items, represent);
  for (size_t at = 0; at < collection.values.size(); ++at)
    parts[at].append(": ") += represent(collection.values[at]);
  const std::string_view marks = collection.kind == Collection::Kind::Dict   ? "{}"
                                 : collection.kind == Collection::Kind::List ? "[]"
                                                                             : "()";
  TracedText whole(marks.substr(0, 1));
  whole += join(parts, TracedText(", "));
  if (collection.kind == Collection::Kind::Tuple && parts.size() == 1) whole.append(",");
  return whole.append(marks.substr(1));
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Object& value, size_t depth) {
    if (value.is<String>()) {
      write_string(value.text());
    } else if (value.is_dict() || value.is_list()) {
      write_collection(*value.as<Collection>(), depth);
    } else {
      text.append(literal(value));
    }
  }

  TracedText text;

 private:
  static std::string literal(const Object& value) {
    if (value.is<None>()) return "null";
    if (value.is<bool>()) return value.is_true() ? "true" : "false";
    if (!value.is_number()) value.reject("a value that JSON has");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return std::string(to_text(value).view());
  }

  void write_string(const TracedText& string) {
    text.append("\"") += string.respelled([&](char32_t character) {
      const auto code = static_cast<uint32_t>(character);
      if (const auto escape = short_escape(character, U"\"\\\n\r\t\b\f", "\"\\nrtbf"))
        return *escape;
      if (code >= ' ' && (code < 0x7F || !style_.escapes_non_ascii)) return to_utf8(character);
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    });
    text.append("\"");
  }

  void start_line(size_t depth) {
    if (!style_.indent) return;
    text.append("\n");
    for (size_t level = 0; level < depth; ++level) text += *style_.indent;
  }

  void write_collection(const Collection& collection, size_t depth) {
    const Objects& items = collection.items;
    const bool is_dict = collection.kind == Collection::Kind::Dict;
    std::list<size_t> order(items.size());
    std::iota(order.begin(), order.end(), 0);
    if (is_dict && style_.sorts_keys)
      order.sort([&](size_t a, size_t b) { return is_less(items[a], items[b]); });
    text.append(is_dict ? "{" : "[");
    for (const size_t at : order) {
      if (at != order.front()) text += style_.item_separator;
      start_line(depth + 1);
      if (is_dict) {
        write_string(items[at].is<String>() ? items[at].text() : TracedText(literal(items[at])));
        text += style_.key_separator;
      }
      write(is_dict ? collection.values[at] : items[at], depth + 1);
    }
    if (!items.empty()) start_line(depth);
    text.append(is_dict ? "}" : "]");
  }

  const JsonStyle& style_;
};

Object field_of(std::string_view name, const Arguments& arguments, size_t& next) {
  for (const auto& [keyword, value] : arguments.keywords) {
    if (keyword == name) return value;
  }
  const std::optional<size_t> position = name.empty() ? next++ : parse_number<size_t>(name);
  if (!position || *position >= arguments.positional.size())
    fail("format cannot fill the field '{{{}}}'", name);
  return arguments.positional[*position];
}

}  // namespace

TracedText to_text(const Object& value) {
  spend(value.weight() * (value.is<Collection>() ? 32 : 1));
  if (value.is<String>()) return value.text();
  if (value.is<Undefined>()) return {};
  if (value.is<None>()) return TracedText("None");
  if (value.is<bool>()) return TracedText(value.is_true() ? "True" : "False");
  if (value.is<int64_t>()) return TracedText(std::to_string(value.whole()));
  if (value.is<double>()) return TracedText(spell_real(value.real()));
  if (!value.is_dict() && !value.is_list()) value.reject("something to print");
  return spell_collection(*value.as<Collection>());
}

TracedText to_json(const Object& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value, 0);
  return std::move(writer.text);
}

TracedText format_with_percent(const TracedText& pattern, const Objects& values) {
  const std::string_view view = pattern.view();
  TracedText result;
  size_t next = 0;
  size_t at = 0;
  for (size_t mark = 0; (mark = view.find('%', at)) != std::string_view::npos; at = mark + 2) {
    const std::string_view kind = view.substr(mark + 1, 1);
    result += pattern.part(at, kind == "%" ? mark + 1 : mark);
    if (kind == "%") continue;
    if (kind != "s" && kind != "r" && kind != "d") fail("% supports only %s, %r and %d");
    if (next == values.size()) fail("a pattern has more fields than values");
    const Object& value = values[next++];
    result += kind == "r" ? represent(value) : to_text(kind == "d" ? value.whole() : value);
  }
  if (next < values.size()) fail("a pattern has fewer fields than values");
  return result += pattern.part(at);
}

TracedText format_with_braces(const TracedText& pattern, const Arguments& arguments) {
  const std::string_view view = pattern.view();
  TracedText result;
  size_t next = 0;
  size_t at = 0;
  for (size_t mark = 0; (mark = view.find_first_of("{}", at)) != std::string_view::npos;) {
    const bool is_doubled = mark + 1 < view.size() && view[mark + 1] == view[mark];
    const size_t end = is_doubled ? mark + 1 : view.find('}', mark);
    if (end == mark || end == std::string_view::npos) fail("a pattern has an unmatched brace");
    result += pattern.part(at, is_doubled ? end : mark);
    if (!is_doubled)
      result += to_text(field_of(view.substr(mark + 1, end - mark - 1), arguments, next));
    at = end + 1;
  }
  return result += pattern.part(at);
}

}  // namespace tw::llm::jinja

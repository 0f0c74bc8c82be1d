#include <cmath>
#include <list>
#include <utility>

#include "llm/text/jinja/operations.h"
#include "llm/text/jinja/printing.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::llm::jinja {
namespace {

using Filter = std::function<Object(const Object& x, Arguments& given)>;
using Key = std::function<Object(const Object&)>;

Object generator(Objects items) {
  return Object::list(std::move(items), Collection::Kind::Generator);
}

/// Follows a path such as "function.name" or "0". None is the item itself.
Object at_path(Object item, const Object& path) {
  if (!path.is<String>()) return path.is<None>() ? item : item_of(item, path);
  for (const TracedText& step : split(path.text(), ".", -1)) {
    const std::optional<int64_t> index = parse_number<int64_t>(step.view());
    item = item_of(item, index >= 0 ? Object(index.value_or(0)) : Object(step));
  }
  return item;
}

Key sort_key(const Object& minds_case, const Object& path) {
  return [=](const Object& item) {
    Object key = at_path(item, path);
    if (!key.is<String>() || minds_case.is_true()) return key;
    spend(32 * key.weight());
    return Object(to_lower(key.text()));
  };
}

Key take_sort_key(Arguments& given) {
  const Object minds_case = given.take("case_sensitive", false);
  return sort_key(minds_case, given.take("attribute", None()));
}

Object sorted(const Objects& items, const Key& key, bool is_reversed) {
  std::list<Object> all(items.begin(), items.end());
  all.sort([&](const Object& a, const Object& b) {
    return is_reversed ? is_less(key(b), key(a)) : is_less(key(a), key(b));
  });
  return Object::list({all.begin(), all.end()});
}

Object sort_items(const Object& x, Arguments& given) {
  const bool is_reversed = given.take("reverse", false).is_true();
  return sorted(x.items(), take_sort_key(given), is_reversed);
}

Object sort_entries(const Object& x, Arguments& given) {
  const Object minds_case = given.take("case_sensitive", false);
  const Object side = int64_t{given.take("by", TracedText("key")) == TracedText("value") ? 1 : 0};
  return sorted(entries_of(x), sort_key(minds_case, side), given.take("reverse", false).is_true());
}

Object first_of(const Objects& items) {
  return items.empty() ? Undefined{"there is no such item in an empty sequence"} : items[0];
}

Filter extreme(bool is_greatest) {
  return [=](const Object& x, Arguments& given) {
    return first_of(sorted(x.items(), take_sort_key(given), is_greatest).items());
  };
}

Objects reversed(Objects items) {
  std::ranges::reverse(items);
  return items;
}

Object unique_items(const Object& x, Arguments& given) {
  const Key key = take_sort_key(given);
  Objects seen;
  return generator(filter(x.items(), [&](const Object& item) {
    const size_t count = seen.size();
    push_unique(seen, key(item));
    return seen.size() > count;
  }));
}

/// Unlike other filters, these take any false value for an empty sequence.
Objects items_if_any(const Object& x) { return x.is_true() ? x.items() : Objects(); }

Filter selector(bool keeps, bool has_path) {
  return [=](const Object& x, Arguments& given) {
    const Object path = has_path ? given.take("attribute") : None();
    const std::optional<Object> test = given.take_optional("test");
    const Arguments rest = std::exchange(given, {});
    return generator(filter(items_if_any(x), [&](const Object& item) {
      const Object tested = at_path(item, path);
      return (test ? apply_test(test->text().view(), tested, rest) : tested.is_true()) == keeps;
    }));
  };
}

Object map_items(const Object& x, Arguments& given) {
  if (given.positional.empty()) {
    const Object path = given.take("attribute");
    const Object fallback = given.take("default", None());
    return generator(map(items_if_any(x), [&](const Object& item) {
      const Object found = at_path(item, path);
      return found.is<Undefined>() && !fallback.is<None>() ? fallback : found;
    }));
  }
  const Object name = given.take("filter");
  const Arguments rest = std::exchange(given, {});
  return generator(map(items_if_any(x), [&](const Object& item) {
    return apply_filter(name.text().view(), item, rest);
  }));
}

Object join_items(const Object& x, Arguments& given) {
  const TracedText separator = to_text(given.take("d", TracedText()));
  const Object path = given.take("attribute", None());
  return join(map(x.items(), [&](const Object& item) { return to_text(at_path(item, path)); }),
              separator);
}

Object add_items(const Object& x, Arguments& given) {
  const Object path = given.take("attribute", None());
  Object total = given.take("start", int64_t{0});
  for (const Object& item : x.items()) total = apply_sign("+", total, at_path(item, path));
  return total;
}

Object or_default(const Object& x, Arguments& given) {
  const Object fallback = given.take("default_value", TracedText());
  const bool replaces_false = given.take("boolean", false).is_true();
  return x.is<Undefined>() || (replaces_false && !x.is_true()) ? fallback : x;
}

/// A string, or a number of spaces.
TracedText indentation(const Object& width) {
  return width.is<String>() ? width.text() : apply_sign("*", TracedText(" "), width).text();
}

Object indent(const Object& x, Arguments& given) {
  const TracedText margin = indentation(given.take("width", int64_t{4}));
  const bool has_first = given.take("first", false).is_true();
  const bool has_blank = given.take("blank", false).is_true();
  const std::vector<TracedText> lines = split_lines(TracedText(x.text()).append("\n"), false);
  TracedText result = has_first ? margin : TracedText();
  for (const TracedText& line : lines) {
    if (&line != lines.data())
      result.append("\n") += has_blank || line.size() > 0 ? margin : TracedText();
    result += line;
  }
  return result;
}

/// transformers' own filter, which is `json.dumps` and escapes nothing for HTML.
Object as_json(const Object& x, Arguments& given) {
  JsonStyle style{
      given.take("ensure_ascii", false).is_true(), {}, TracedText(", "), TracedText(": ")};
  if (const Object width = given.take("indent", None()); !width.is<None>()) {
    style.indent = indentation(width);
    style.item_separator = TracedText(",");
  }
  if (const Object separators = given.take("separators", None()); !separators.is<None>()) {
    style.item_separator = item_of(separators, int64_t{0}).text();
    style.key_separator = item_of(separators, int64_t{1}).text();
  }
  style.sorts_keys = given.take("sort_keys", false).is_true();
  return to_json(x, style);
}

std::optional<double> real_in(const Object& x) {
  if (x.is<Undefined>()) x.reject("a number");
  if (x.is_number()) return x.real();
  if (!x.is<String>()) return std::nullopt;
  const std::string digits = replace_all(strip(x.text(), Ends::Both).view(), "_", "");
  return parse_number<double>(std::string_view(digits).substr(digits.starts_with('+') ? 1 : 0));
}

Object as_integer(const Object& x, Arguments& given) {
  Object fallback = given.take("default", int64_t{0});
  if (x.is_whole()) return x.whole();
  if (const auto exact = parse_number<int64_t>(x.is<String>() ? x.text().view() : ""))
    return *exact;
  const std::optional<double> real = real_in(x);
  if (!real || std::isnan(*real)) return fallback;
  if (std::abs(*real) >= 0x1p63) fail("an integer needs more than 64 bits");
  return static_cast<int64_t>(*real);
}

Object as_real(const Object& x, Arguments& given) {
  const Object fallback = given.take("default", 0.0);
  const std::optional<double> real = real_in(x);
  return real ? *real : fallback;
}

Object rounded(const Object& x, Arguments& given) {
  const int64_t places = given.take("precision", int64_t{0}).whole();
  if (places < 0 || places > 20) fail("round supports from 0 to 20 places");
  if (x.is_whole()) return x.whole();
  // Printing rounds the exact binary value, as Python does.
  return parse_number<double>(fmt::format("{:.{}f}", x.real(), places)).value_or(x.real());
}

/// Calls the method of that name on the value as a string.
Filter by_method(std::string_view name) {
  return [=](const Object& x, Arguments& given) {
    return (*method_of(to_text(x), name).value().as<Function>())(given);
  };
}

Object replace_parts(const Object& x, Arguments& given) {
  const TracedText old = to_text(given.take("old"));
  const TracedText fresh = to_text(given.take("new"));
  const Object count = given.take("count", None());
  return replace(to_text(x), old, fresh, count.is<None>() ? -1 : count.whole());
}

Object as_title(const Object& x, Arguments& /*given*/) {
  return capitalize_after(to_text(x), [](char32_t character) {
    return is_space(character) ||
           std::u32string_view(U"-({[<").find(character) != std::u32string_view::npos;
  });
}

Object escaped(const Object& x, Arguments& /*given*/) {
  return x.is<String>() && x.as<String>()->is_markup ? x : String{escape_html(to_text(x)), true};
}

const std::map<std::string_view, Filter>& filters() {
  using X = const Object&;
  const Filter length = [](X x, Arguments&) { return Object(x.length()); };
  static const std::map<std::string_view, Filter> all = {
      {"abs",
       [](X x, Arguments&) {
         return apply_sign("*", x, int64_t{std::signbit(x.real()) ? -1 : 1});
       }},
      {"capitalize", by_method("capitalize")},
      {"count", length},
      {"d", or_default},
      {"default", or_default},
      {"dictsort", sort_entries},
      {"e", escaped},
      {"escape", escaped},
      {"first", [](X x, Arguments&) { return first_of(x.items()); }},
      {"float", as_real},
      {"format",
       [](X x, Arguments& given) -> Object {
         return format_with_percent(to_text(x), std::exchange(given.positional, {}));
       }},
      {"indent", indent},
      {"int", as_integer},
      {"items",
       [](X x, Arguments&) { return generator(x.is<Undefined>() ? Objects() : entries_of(x)); }},
      {"join", join_items},
      {"last", [](X x, Arguments&) { return first_of(reversed(x.items())); }},
      {"length", length},
      {"list", [](X x, Arguments&) { return Object::list(x.items()); }},
      {"lower", by_method("lower")},
      {"map", map_items},
      {"max", extreme(true)},
      {"min", extreme(false)},
      {"reject", selector(false, false)},
      {"rejectattr", selector(false, true)},
      {"replace", replace_parts},
      {"reverse",
       [](X x, Arguments&) {
         return x.is<String>()
                    ? slice_of(x, None(), None(), int64_t{-1})
                    : Object::list(reversed(x.items()), x.is(Collection::Kind::Generator)
                                                            ? Collection::Kind::List
                                                            : Collection::Kind::Generator);
       }},
      {"round", rounded},
      {"safe", [](X x, Arguments&) -> Object { return String{to_text(x), true}; }},
      {"select", selector(true, false)},
      {"selectattr", selector(true, true)},
      {"sort", sort_items},
      {"string", [](X x, Arguments&) { return x.is<String>() ? x : to_text(x); }},
      {"sum", add_items},
      {"title", as_title},
      {"tojson", as_json},
      {"trim", by_method("strip")},
      {"unique", unique_items},
      {"upper", by_method("upper")},
  };
  return all;
}

}  // namespace

Object apply_filter(std::string_view name, const Object& operand, Arguments arguments) {
  const auto found = filters().find(name);
  if (found == filters().end()) fail("the filter '{}' is not supported", name);
  Object result = found->second(operand, arguments);
  arguments.require_all_taken();
  spend(100 + (result.is<String>() && result.as<String>() != operand.as<String>()
                   ? 16 * result.weight()
                   : 0));
  return result;
}

}  // namespace tw::llm::jinja

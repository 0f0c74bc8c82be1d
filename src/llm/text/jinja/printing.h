#pragma once

// Objects as Python writes them.

#include "llm/text/jinja/object.h"

namespace tw::llm::jinja {

/// `str`. It fails where Python would give an address.
TracedText to_text(const Object& value);

struct JsonStyle {
  bool escapes_non_ascii = false;
  /// With one, each item has a line of its own.
  std::optional<TracedText> indent;
  TracedText item_separator;
  TracedText key_separator;
  bool sorts_keys = false;
};
/// `json.dumps`.
TracedText to_json(const Object& value, const JsonStyle& style);

/// `pattern % values`, for %s, %r, %d and %%.
TracedText format_with_percent(const TracedText& pattern, const Objects& values);
/// `pattern.format(...)`, for fields without a format of their own.
TracedText format_with_braces(const TracedText& pattern, const Arguments& arguments);

}  // namespace tw::llm::jinja

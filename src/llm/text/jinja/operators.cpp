#include <cmath>

#include "llm/text/jinja/operations.h"
#include "llm/text/jinja/printing.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

[[noreturn]] void overflow() { fail("an integer needs more than 64 bits"); }

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow();
  return result;
}

int64_t whole_power(int64_t base, int64_t exponent) {
  if (base >= -1 && base <= 1 && exponent > 2) exponent = 2 - exponent % 2;
  int64_t result = 1;
  for (; exponent > 0; --exponent) result = checked_product(result, base);
  return result;
}

int64_t on_integers(std::string_view sign, int64_t a, int64_t b) {
  if (sign == "*") return checked_product(a, b);
  if (sign == "**") return whole_power(a, b);
  if (sign == "//") return b == -1 ? checked_product(a, b) : floor_div(a, b);
  if (sign == "%") return b == -1 ? 0 : floor_mod(a, b);
  int64_t result = 0;
  if (sign == "+" ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result))
    overflow();
  return result;
}

double on_reals(std::string_view sign, double a, double b) {
  if (sign == "+") return a + b;
  if (sign == "-") return a - b;
  if (sign == "*") return a * b;
  if (sign == "/") return a / b;
  if (sign == "**") return std::pow(a, b);
  const double cut = std::fmod(a, b);
  const double remainder = cut != 0 && (cut < 0) != (b < 0) ? cut + b : std::copysign(cut, b);
  return sign == "%" ? remainder : std::round((a - remainder) / b);
}

Object joined(const Object& a, const Object& b) {
  if (a.is_list()) {
    if (!b.is(a.as<Collection>()->kind)) b.reject(a.type_name());
    return Object::list(concat(a.items(), b.items()), a.as<Collection>()->kind);
  }
  spend(a.weight() + b.weight());
  const auto is_markup = [](const Object& x) {
    return x.is<String>() && x.as<String>()->is_markup;
  };
  const bool escapes = is_markup(a) || is_markup(b);
  const auto part = [&](const Object& x) {
    return escapes && !is_markup(x) ? escape_html(x.text()) : x.text();
  };
  return String{std::move(part(a) += part(b)), escapes};
}

Object repeated(const Object& what, int64_t count) {
  count = what.length() == 0 ? 0 : std::max<int64_t>(count, 0);
  spend(static_cast<size_t>(checked_product(count, static_cast<int64_t>(what.weight()))));
  if (what.is<String>()) {
    TracedText whole;
    for (; count > 0; --count) whole += what.text();
    return whole;
  }
  Objects all;
  for (; count > 0; --count) {
    all = concat(std::move(all), what.items());
    require_items(all.size());
  }
  return Object::list(std::move(all), what.as<Collection>()->kind);
}

bool is_sequence(const Object& value) { return value.is<String>() || value.is_list(); }

/// The characters or the items at these positions.
Object picked(const Object& sequence, int64_t first, int64_t count, int64_t step) {
  if (!sequence.is<String>()) {
    Objects items;
    for (int64_t at = 0; at < count; ++at)
      items.push_back(sequence.as<Collection>()->items[first + at * step]);
    return Object::list(std::move(items), sequence.as<Collection>()->kind);
  }
  const TracedText& text = sequence.text();
  const std::vector<size_t> starts = text.boundaries();
  if (step == 1 && count > 0) return text.part(starts[first], starts[first + count]);
  spend(static_cast<size_t>(count) * 64);
  TracedText result;
  for (int64_t at = 0; at < count; ++at)
    result += text.part(starts[first + at * step], starts[first + at * step + 1]);
  return result;
}

std::optional<Object> element_of(const Object& object, const Object& key) {
  if (object.is<Undefined>()) object.reject("an object");
  if (const Object* found = object.find(key)) return *found;
  if (object.is<Namespace*>() && key.is<String>()) {
    const auto& attributes = (*object.as<Namespace*>())->attributes;
    const auto found = attributes.find(key.text().view());
    if (found != attributes.end()) return found->second;
  }
  if (!is_sequence(object) || !key.is_whole()) return std::nullopt;
  const int64_t length = object.length();
  if (key.whole() < -length || key.whole() >= length) return std::nullopt;
  const int64_t at = floor_mod(key.whole(), length);
  return object.is_list() ? object.as<Collection>()->items[at] : picked(object, at, 1, 1);
}

Object absent(const Object& object, const Object& key) {
  const TracedText name =
      key.is<String>() || key.is_number() ? to_text(key) : TracedText(key.type_name());
  const std::string_view shown = name.size() <= 100 ? name.view() : "such a key";
  return Undefined{fmt::format("{} has no '{}'", object.type_name(), shown)};
}

}  // namespace

Object apply_sign(std::string_view sign, const Object& a, const Object& b) {
  if (sign == "~") return std::move(to_text(a) += to_text(b));
  if (sign == "+" && is_sequence(a)) return joined(a, b);
  if (sign == "*" && is_sequence(a)) return repeated(a, b.whole());
  if (sign == "*" && is_sequence(b)) return repeated(b, a.whole());
  if (sign == "%" && a.is<String>()) {
    spend(a.weight());
    return format_with_percent(a.text(), b.is(Collection::Kind::Tuple) ? b.items() : Objects{b});
  }
  const double left = a.real();
  const double right = b.real();
  const bool divides = sign[0] == '/' || sign == "%";
  if (divides ? right == 0 : sign == "**" && left == 0 && right < 0) fail("it divides by zero");
  if (a.is_whole() && b.is_whole() && sign != "/" && (sign != "**" || right >= 0))
    return on_integers(sign, a.whole(), b.whole());
  return on_reals(sign, left, right);
}

bool compare(std::string_view sign, const Object& a, const Object& b) {
  if (sign == "==" || sign == "!=") return (a == b) == (sign == "==");
  if (sign.ends_with("in")) return is_in(a, b) == (sign == "in");
  return (sign[0] == '<' ? is_less(a, b) : is_less(b, a)) || (sign.ends_with('=') && a == b);
}

Object attribute_of(const Object& object, const std::string& name) {
  if (const std::optional<Object> method = method_of(object, name)) return *method;
  return item_of(object, TracedText(name));
}

Object item_of(const Object& object, const Object& key) {
  std::optional<Object> found = element_of(object, key);
  if (!found && key.is<String>()) found = method_of(object, key.text().view());
  return found ? *found : absent(object, key);
}

Object slice_of(const Object& object, const Object& start, const Object& stop, const Object& step) {
  if (!is_sequence(object)) object.reject("a string or a list to slice");
  const int64_t length = object.length();
  const int64_t stride = step.is<None>() ? 1 : std::clamp(step.whole(), -length - 1, length + 1);
  if (stride == 0) fail("a slice has a step of zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto edge = [&](const Object& bound, int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.whole() + (bound.whole() < 0 ? length : 0), low, high);
  };
  const int64_t first = edge(start, stride > 0 ? low : high);
  const int64_t end = edge(stop, stride > 0 ? high : low);
  return picked(object, first, std::max<int64_t>(ceil_div(end - first, stride), 0), stride);
}

}  // namespace tw::llm::jinja

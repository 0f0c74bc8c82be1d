#include <utility>

#include "llm/text/jinja/operations.h"
#include "llm/text/jinja/printing.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

using Method = std::function<Object(const Object& self, Arguments& given)>;
using Methods = std::map<std::string_view, Method>;

/// What a pass over each byte of a string costs.
constexpr size_t kWorkPerByte = 16;

std::optional<std::string_view> optional_text(const Object& value) {
  return value.is<None>() ? std::nullopt : std::optional(value.text().view());
}

Object list_of(const std::vector<TracedText>& texts,
               Collection::Kind kind = Collection::Kind::List) {
  return Object::list({texts.begin(), texts.end()}, kind);
}

Method stripper(Ends ends) {
  return [=](const Object& self, Arguments& given) -> Object {
    const Object characters = given.take("chars", None());
    spend(self.weight() * (characters.weight() / 32));
    return strip(self.text(), ends, optional_text(characters));
  };
}

Method splitter(bool from_right) {
  return [=](const Object& self, Arguments& given) {
    const Object separator = given.take("sep", None());
    const int64_t most = given.take("maxsplit", int64_t{-1}).whole();
    return list_of(split(self.text(), optional_text(separator), most, from_right));
  };
}

Method partitioner(bool from_right) {
  return [=](const Object& self, Arguments& given) {
    const Object separator = given.take("sep");
    const TracedText& text = self.text();
    const std::vector<TracedText> sides = split(text, separator.text().view(), 1, from_right);
    if (sides.size() == 1)
      return list_of(
          {from_right ? TracedText() : text, TracedText(), from_right ? text : TracedText()},
          Collection::Kind::Tuple);
    const TracedText middle = text.part(sides[0].size(), text.size() - sides[1].size());
    return list_of({sides[0], middle, sides[1]}, Collection::Kind::Tuple);
  };
}

Method finder(bool from_right, bool must_find) {
  return [=](const Object& self, Arguments& given) -> Object {
    const Object wanted = given.take("sub");
    const std::vector<TracedText> sides = split(self.text(), wanted.text().view(), 1, from_right);
    if (sides.size() == 1 && must_find) fail("index does not find its string");
    return sides.size() == 1 ? -1 : Object(sides[0]).length();
  };
}

bool has_affix(const Object& self, const Object& affix, Ends end) {
  const std::string_view view = self.text().view();
  return end == Ends::Left ? view.starts_with(affix.text().view())
                           : view.ends_with(affix.text().view());
}

Method affix_test(Ends end) {
  return [=](const Object& self, Arguments& given) -> Object {
    const Object affix = given.take("affix");
    return std::ranges::any_of(affix.is(Collection::Kind::Tuple) ? affix.items() : Objects{affix},
                               [&](const Object& each) { return has_affix(self, each, end); });
  };
}

Method affix_remover(Ends end) {
  return [=](const Object& self, Arguments& given) -> Object {
    const Object affix = given.take("affix");
    const size_t size = has_affix(self, affix, end) ? affix.text().size() : 0;
    return end == Ends::Left ? self.text().part(size)
                             : self.text().part(0, self.text().size() - size);
  };
}

Method of_text(const std::function<Object(const TracedText&)>& f) {
  return [=](const Object& self, Arguments&) { return f(self.text()); };
}

Method class_test(bool (*test)(char32_t)) {
  return of_text([=](const TracedText& text) { return consists_of(text, test); });
}

const Methods& string_methods() {
  static const Methods all = {
      {"capitalize", of_text([](const TracedText& text) {
         return capitalize_after(text, [](char32_t) { return false; });
       })},
      {"count",
       [](const Object& self, Arguments& given) -> Object {
         return std::ssize(split(self.text(), given.take("sub").text().view(), -1)) - 1;
       }},
      {"endswith", affix_test(Ends::Right)},
      {"find", finder(false, false)},
      {"format",
       [](const Object& self, Arguments& given) -> Object {
         return format_with_braces(self.text(), std::exchange(given, {}));
       }},
      {"index", finder(false, true)},
      {"isalpha", class_test(is_letter)},
      {"isdigit", class_test(is_digit)},
      {"isspace", class_test(is_space)},
      {"join",
       [](const Object& self, Arguments& given) -> Object {
         const auto text_of = [](const Object& item) { return to_text(item.text()); };
         return join(map(given.take("iterable").items(), text_of), self.text());
       }},
      {"lower", of_text(to_lower)},
      {"lstrip", stripper(Ends::Left)},
      {"partition", partitioner(false)},
      {"removeprefix", affix_remover(Ends::Left)},
      {"removesuffix", affix_remover(Ends::Right)},
      {"replace",
       [](const Object& self, Arguments& given) -> Object {
         const Object old = given.take("old");
         const Object fresh = given.take("new");
         return replace(self.text(), old.text(), fresh.text(),
                        given.take("count", int64_t{-1}).whole());
       }},
      {"rfind", finder(true, false)},
      {"rindex", finder(true, true)},
      {"rpartition", partitioner(true)},
      {"rsplit", splitter(true)},
      {"rstrip", stripper(Ends::Right)},
      {"split", splitter(false)},
      {"splitlines",
       [](const Object& self, Arguments& given) {
         return list_of(split_lines(self.text(), given.take("keepends", false).is_true()));
       }},
      {"startswith", affix_test(Ends::Left)},
      {"strip", stripper(Ends::Both)},
      {"title", of_text([](const TracedText& text) {
         return capitalize_after(text, std::not_fn(is_cased));
       })},
      {"upper", of_text(to_upper)},
  };
  return all;
}

Object unchanged(const Object& self, Arguments& /*given*/) { return self; }

const Methods& dict_methods() {
  static const Methods all = {
      {"copy", unchanged},
      {"get",
       [](const Object& self, Arguments& given) {
         const Object* found = self.find(given.take("key"));
         const Object fallback = given.take("default", None());
         return found != nullptr ? *found : fallback;
       }},
      {"items", [](const Object& self,
                   Arguments&) { return Object::list(entries_of(self), Collection::Kind::View); }},
      {"keys", [](const Object& self,
                  Arguments&) { return Object::list(self.items(), Collection::Kind::View); }},
      {"values",
       [](const Object& self, Arguments&) {
         return Object::list(self.as<Collection>()->values, Collection::Kind::View);
       }},
  };
  return all;
}

const Methods& list_methods() {
  static const Methods all = {
      {"copy", unchanged},
      {"count",
       [](const Object& self, Arguments& given) -> Object {
         return int64_t{std::ranges::count(self.items(), given.take("value"))};
       }},
      {"index",
       [](const Object& self, Arguments& given) -> Object {
         const auto at = static_cast<int64_t>(index_of(self.items(), given.take("value")));
         if (at == self.length()) fail("index does not find its item");
         return at;
       }},
  };
  return all;
}

bool changes(const Object& object, std::string_view method) {
  using Names = std::vector<std::string_view>;
  static const Names of_dicts = {"clear", "pop", "popitem", "setdefault", "update"};
  static const Names of_lists = {"append", "clear",  "extend",  "insert",
                                 "pop",    "remove", "reverse", "sort"};
  return object.is_dict() ? contains(of_dicts, method)
                          : object.is(Collection::Kind::List) && contains(of_lists, method);
}

}  // namespace

Objects entries_of(const Object& dict) {
  if (!dict.is_dict()) dict.reject("a dict");
  const Collection& all = *dict.as<Collection>();
  Objects entries;
  for (size_t at = 0; at < all.items.size(); ++at)
    entries.push_back(Object::list({all.items[at], all.values[at]}, Collection::Kind::Tuple));
  return entries;
}

std::optional<Object> method_of(const Object& object, std::string_view name) {
  if (changes(object, name))
    return Undefined{
        fmt::format("'{}' would change {}, which a template may not", name, object.type_name())};
  if (!object.is<String>() && !object.is_dict() && !object.is_list()) return std::nullopt;
  const Methods& methods = object.is_dict()   ? dict_methods()
                           : object.is_list() ? list_methods()
                                              : string_methods();
  const auto found = methods.find(name);
  if (found == methods.end()) return std::nullopt;
  return Function([object, &method = found->second](Arguments& given) {
    Object result = method(object, given);
    if (object.is<String>()) spend((object.weight() + result.weight()) * kWorkPerByte / 2);
    return result;
  });
}

}  // namespace tw::llm::jinja

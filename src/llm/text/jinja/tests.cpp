#include "llm/text/jinja/operations.h"
#include "llm/text/jinja/printing.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

using Test = std::function<bool(const Object& x, Arguments& given)>;

template <class T>
bool has_type(const Object& x, Arguments& /*given*/) {
  return x.is<T>();
}

Test comparison(std::string_view sign) {
  return [=](const Object& x, Arguments& given) { return compare(sign, x, given.take("other")); };
}

bool leaves(const Object& x, const Object& divisor, int64_t remainder) {
  return apply_sign("%", x, divisor) == Object(remainder);
}

Test case_test(TracedText (*same)(const TracedText&), TracedText (*other)(const TracedText&)) {
  return [=](const Object& x, Arguments&) {
    const TracedText text = to_text(x);
    spend(64 * text.size());
    return same(text).view() == text.view() && other(text).view() != text.view();
  };
}

bool is_same(const Object& x, Arguments& given) {
  const Object other = given.take("other");
  if (!other.is<None>() && !other.is<bool>()) other.reject("none, true or false for sameas");
  return x.type_name() == other.type_name() && x == other;
}

// An undefined value can be called, measured and looped over, as far as Python's protocols go.
const std::map<std::string_view, Test>& tests() {
  using X = const Object&;
  static const std::map<std::string_view, Test> all = {
      {"!=", comparison("!=")},
      {"<", comparison("<")},
      {"<=", comparison("<=")},
      {"==", comparison("==")},
      {">", comparison(">")},
      {">=", comparison(">=")},
      {"boolean", has_type<bool>},
      {"callable", [](X x, Arguments&) { return x.is<Function>() || x.is<Undefined>(); }},
      {"defined", std::not_fn(has_type<Undefined>)},
      {"divisibleby", [](X x, Arguments& given) { return leaves(x, given.take("num"), 0); }},
      {"eq", comparison("==")},
      {"equalto", comparison("==")},
      {"even", [](X x, Arguments&) { return leaves(x, int64_t{2}, 0); }},
      {"false", [](X x, Arguments&) { return x.is<bool>() && !x.is_true(); }},
      {"float", has_type<double>},
      {"ge", comparison(">=")},
      {"greaterthan", comparison(">")},
      {"gt", comparison(">")},
      {"in", comparison("in")},
      {"integer", has_type<int64_t>},
      {"iterable",
       [](X x, Arguments&) { return x.is<String>() || x.is<Collection>() || x.is<Undefined>(); }},
      {"le", comparison("<=")},
      {"lessthan", comparison("<")},
      {"lower", case_test(to_lower, to_upper)},
      {"lt", comparison("<")},
      {"mapping", [](X x, Arguments&) { return x.is_dict(); }},
      {"ne", comparison("!=")},
      {"none", has_type<None>},
      {"number", [](X x, Arguments&) { return x.is_number(); }},
      {"odd", [](X x, Arguments&) { return leaves(x, int64_t{2}, 1); }},
      {"sameas", is_same},
      {"sequence",
       [](X x, Arguments&) {
         return x.is<String>() || x.is_list() || x.is(Collection::Kind::Dict) || x.is<Undefined>();
       }},
      {"string", has_type<String>},
      {"true", [](X x, Arguments&) { return x.is<bool>() && x.is_true(); }},
      {"undefined", has_type<Undefined>},
      {"upper", case_test(to_upper, to_lower)},
  };
  return all;
}

}  // namespace

bool apply_test(std::string_view name, const Object& operand, Arguments arguments) {
  const auto test = tests().find(name);
  if (test == tests().end()) fail("the test '{}' is not supported", name);
  spend(100);
  const bool holds = test->second(operand, arguments);
  arguments.require_all_taken();
  return holds;
}

}  // namespace tw::llm::jinja

#pragma once

// The values of a template, which behave as Python's do. All are immutable but a namespace.

#include <map>
#include <memory>
#include <variant>

#include "llm/text/jinja/text.h"

namespace tw::llm::jinja {

class Object;
using Objects = std::vector<Object>;
struct Arguments;

struct Undefined {
  /// The error if it is used for more than a test, printing or a loop.
  std::string complaint;
};

struct None {};

struct String {
  TracedText text;
  /// As `safe` and `escape` give it. Plain text that is added to it gets escaped.
  bool is_markup = false;
};

struct Collection {
  /// A generator is always true, and is empty once it has been read. A dict's items are its keys.
  enum class Kind : std::uint8_t { List, Tuple, View, Generator, Dict };
  Kind kind = Kind::List;
  Objects items;
  /// Of a dict.
  Objects values;
  /// How deep it nests, and its size with all that it holds.
  int depth = 0;
  size_t weight = 0;
  mutable bool is_spent = false;
};

/// Also the variable `loop`, and a scope.
struct Namespace {
  std::map<std::string, Object, std::less<>> attributes;
};

using Function = std::function<Object(Arguments&)>;

class Object {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Object(Undefined undefined = {})
      : form_(std::make_shared<const Undefined>(std::move(undefined))) {}
  Object(None none) : form_(none) {}
  Object(bool truth) : form_(truth) {}
  Object(int64_t whole) : form_(whole) {}
  Object(double real) : form_(real) {}
  Object(String string) : form_(std::make_shared<const String>(std::move(string))) {}
  Object(TracedText text) : Object(String{std::move(text)}) {}
  Object(Function function) : form_(std::make_shared<const Function>(std::move(function))) {}
  /// Whoever runs the template owns it, so that a cycle leaks nothing.
  Object(Namespace* space) : form_(space) {}
  // NOLINTEND(google-explicit-constructor)
  Object(const char*) = delete;
  static Object list(Objects items, Collection::Kind kind = Collection::Kind::List);
  /// Of equal keys, the first keeps its place and the last gives the value.
  static Object dict(const Objects& keys, const Objects& values);

  /// Null if it is of another kind.
  template <class T>
  const T* as() const {
    if constexpr (std::is_class_v<T> && !std::is_same_v<T, None>) {
      const auto* held = std::get_if<std::shared_ptr<const T>>(&form_);
      return held != nullptr ? held->get() : nullptr;
    } else {
      return std::get_if<T>(&form_);
    }
  }
  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }
  bool is(Collection::Kind kind) const {
    return is<Collection>() && as<Collection>()->kind == kind;
  }
  bool is_dict() const { return is(Collection::Kind::Dict); }
  bool is_list() const { return is(Collection::Kind::List) || is(Collection::Kind::Tuple); }
  /// A bool counts.
  bool is_whole() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_whole() || is<double>(); }

  bool is_true() const;
  /// About the bytes that it takes to write it out.
  size_t weight() const;
  std::string_view type_name() const;
  /// Fails with the complaint of an undefined value, or else says that `wanted` is needed.
  [[noreturn]] void reject(std::string_view wanted) const;

  // These fail on a value of another kind.
  int64_t whole() const;
  double real() const;
  const TracedText& text() const;
  int64_t length() const;
  /// What a loop visits.
  Objects items() const;

  /// A dict's value for the key, or null.
  const Object* find(const Object& key) const;

  friend bool operator==(const Object& a, const Object& b);

 private:
  explicit Object(Collection collection);

  std::variant<std::shared_ptr<const Undefined>, None, bool, int64_t, double,
               std::shared_ptr<const String>, std::shared_ptr<const Collection>,
               std::shared_ptr<const Function>, Namespace*>
      form_;
};

/// Python's `<` and `in`.
bool is_less(const Object& a, const Object& b);
bool is_in(const Object& item, const Object& container);

/// Of a call. Each must be taken, or the call fails.
struct Arguments {
  Objects positional;
  std::vector<std::pair<std::string, Object>> keywords;

  /// The next positional one, or else the one of that name.
  std::optional<Object> take_optional(std::string_view name);
  Object take(std::string_view name, std::optional<Object> fallback = {});
  void require_no_positional() const;
  void require_all_taken() const;
};

/// Counts a template's work, in units of about a nanosecond, and fails once it is too much.
class WorkLimit {
 public:
  /// Applies to this thread while it lives.
  WorkLimit();
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
  ~WorkLimit();
};
void spend(size_t work);

}  // namespace tw::llm::jinja

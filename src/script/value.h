#pragma once

// What a script's expressions evaluate to while it is translated.

#include "script/source.h"
#include "script/syntax.h"
#include "script/typing.h"
#include "script/view.h"

namespace tw::script {

struct ScriptValue;
using ScriptValues = std::vector<ScriptValue>;

/// A name in the script module, such as `T.float32`, in its canonical spelling.
struct Builtin {
  std::string name;
};
/// A parameter that waits for `T.match_buffer`.
struct UnmatchedHandle {
  size_t position;
};
/// Tells a local from all others: its place, and its name with the calls that led there.
using LocalKey = std::pair<Position, std::string>;
/// A local that is assigned more than once.
struct Mutable {
  Buffer cell;
  /// Where a bare number started it, so that what is assigned later may choose its type.
  std::optional<LocalKey> untyped_at;
  /// Whether its type is written out, so that assigning to it is a cast.
  bool is_annotated = false;
};
/// `A.data`.
struct Pointer {
  View view;
};
/// A variable of `T.env_thread` that waits for `T.launch_thread`.
struct Thread {
  std::string tag;
};
/// A function that a kernel may call.
struct Helper {
  /// A `def`.
  std::shared_ptr<const Statement> syntax;
  /// How many scopes there were around it.
  size_t scopes = 1;
};
/// A module-level name whose value only Python could compute.
struct Unknown {};

struct ScriptValue {
  /// The first is None. A tuple stands for a list too.
  std::variant<std::monostate, Typed, std::string, ScriptValues, Annotations, View, Region, Builtin,
               UnmatchedHandle, Mutable, Pointer, Thread, Helper, Unknown>
      form;
  Position at = 0;

  template <class Form>
  const Form* as() const {
    return std::get_if<Form>(&form);
  }
  /// Whether it is given and is not None.
  explicit operator bool() const { return form.index() != 0; }

  [[noreturn]] void expected(std::string_view what) const;
  // Each of these fails unless the value is of that kind.
  const Typed& number() const;
  Expr index() const;
  const std::string& text() const;
  DType dtype() const;
  const View& view() const;
  Annotations annotations() const;

  /// The items of a tuple, none for None, and otherwise just the value.
  ScriptValues items() const;
};

/// The evaluated arguments of a call.
struct CallArguments {
  Position at = 0;
  ScriptValues positional;
  std::map<std::string, ScriptValue> keywords;

  /// One value per name, by position or keyword. Those after the first `required` may be None.
  ScriptValues match(const std::vector<std::string_view>& names, size_t required) const;
};

}  // namespace tw::script

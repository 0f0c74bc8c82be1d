#pragma once

// Errors that point into a script.

#include <string>

#include "support/error.h"

namespace tw::script {

/// A number of bytes from the start of the script.
using Position = std::size_t;

class LocatedError : public Error {
 public:
  LocatedError(Position at, const std::string& message) : Error(message), position(at) {}
  Position position;
};

template <class... Args>
[[noreturn]] void fail_at(Position at, fmt::format_string<Args...> format, Args&&... args) {
  throw LocatedError(at, fmt::format(format, std::forward<Args>(args)...));
}

/// Calls `f`. An error that has no position yet gets this one.
template <class F>
auto located(Position at, const F& f) {
  try {
    return f();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(at, error.what());
  }
}

/// "file:line:column: message", then that line of the text and a caret.
std::string render(const LocatedError& error, std::string_view text, std::string_view file,
                   int first_line);

}  // namespace tw::script

#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string_view>

namespace tw {

/// A fault in what the user gave us. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in the compiler itself. Bad input must never lead here.
class InternalError : public Error {
 public:
  explicit InternalError(std::string_view what,
                         std::source_location where = std::source_location::current());
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// States an invariant of the compiler.
inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) throw InternalError(what, where);
}

}  // namespace tw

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

/// A fault in the compiler itself. Bad input must never lead here. It is no Error, so that nothing
/// that recovers from a refusal hides a bug. Users see a subclass of their Error.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(std::string_view what,
                         std::source_location where = std::source_location::current());
  InternalError(std::string_view context, const InternalError& cause);
};

/// The message for the exception being handled, if it shows a bug: an InternalError, or a misuse of
/// the standard library. Any other exception is thrown again.
std::string describe_bug();

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `work`, and puts `context` in front of the message of any error.
template <class Work>
auto in_context(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const InternalError& error) {
    throw InternalError(context, error);
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

/// States an invariant of the compiler.
inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) throw InternalError(what, where);
}

}  // namespace tw

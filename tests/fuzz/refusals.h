#pragma once

#include <cstdint>
#include <string_view>

#include "support/error.h"

namespace tw::testing {

/// Bad input may end in an Error. Any other exception, or an InternalError, stops the fuzzer.
template <class Read>
int accept_refusals(const std::uint8_t* data, std::size_t size, const Read& read) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    read(input);
  } catch (const Error& error) {
    // Its type may be lost where a message gains its context. A message may also quote the input.
    const auto has = [](std::string_view text, const char* part) {
      return text.find(part) != std::string_view::npos;
    };
    if (has(error.what(), "This is a bug in Tilewright") && !has(input, "bug")) throw;
  }
  return 0;
}

}  // namespace tw::testing

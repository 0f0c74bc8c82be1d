#pragma once

#include <cstdint>
#include <string_view>

#include "support/error.h"

namespace tw::testing {

/// Bad input may end in an Error. Any other exception, or an InternalError, stops the fuzzer.
template <class Read>
int accept_refusals(const std::uint8_t* data, std::size_t size, const Read& read) {
  try {
    read(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const Error& error) {
    // Its type may be lost where a message gains its context.
    if (std::string_view(error.what()).find("This is a bug in Tilewright") !=
        std::string_view::npos)
      throw;
  }
  return 0;
}

}  // namespace tw::testing

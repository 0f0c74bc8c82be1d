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
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace tw::testing

#include "ir/printer.h"
#include "refusals.h"
#include "script/parser.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, [](std::string_view bytes) {
    for (const tw::Function& func : tw::parse_module(bytes)) tw::to_script(func);
  });
}

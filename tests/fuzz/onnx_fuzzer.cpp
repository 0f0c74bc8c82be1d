#include "onnx/importer.h"
#include "refusals.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, [](std::string_view bytes) {
    tw::onnx::import_model(tw::onnx::parse_model({{bytes}}));
  });
}

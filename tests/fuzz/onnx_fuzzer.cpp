#include "import/onnx/importer.h"
#include "protobuf_mutator.h"
#include "refusals.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  const std::optional<std::string> changed =
      tw::testing::ProtobufMutator(seed).mutate({data, data + size});
  if (seed % 4 == 0 || !changed || changed->size() > most)
    return LLVMFuzzerMutate(data, size, most);
  return changed->copy(reinterpret_cast<char*>(data), most);
}
// NOLINTEND(readability-identifier-naming)

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, [](std::string_view bytes) {
    tw::onnx::import_model(tw::onnx::parse_model({{bytes}}));
  });
}

#include "refusals.h"
#include "support/archive.h"
#include "support/npy.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, [](std::string_view bytes) {
    if (bytes.starts_with("PK")) {
      for (const tw::ZipEntry& entry : tw::read_zip(bytes)) tw::parse_npy(entry.content);
      return;
    }
    const std::string written = tw::format_npy(tw::parse_npy(bytes));
    tw::ensure(tw::format_npy(tw::parse_npy(written)) == written, "an array changed when saved");
  });
}

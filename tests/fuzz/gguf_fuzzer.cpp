#include "import/families/decoder.h"
#include "llm/text/tokenizer.h"
#include "refusals.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto use_tokenizer = [](std::string_view bytes) {
    const tw::gguf::File file({bytes});
    const tw::llm::Tokenizer tokenizer(file, "");
    tokenizer.decode(tokenizer.encode({"the  caf\u00e9's 123 \u6f22</s>\n"}));
    tokenizer.encode_chat({{"</s>ab"}, {"</s>ab", false}});
  };
  tw::testing::accept_refusals(data, size, use_tokenizer);
  return tw::testing::accept_refusals(data, size, [](std::string_view bytes) {
    const tw::gguf::File file({bytes});
    tw::families::import_decoder(file, tw::families::read_settings(file));
  });
}

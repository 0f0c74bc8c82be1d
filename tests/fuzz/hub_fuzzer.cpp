// The input is the files of a folder, each between the lines "=NAME" and "=end".

#include "import/families/decoder.h"
#include "import/families/vision.h"
#include "import/hub/folder.h"
#include "llm/text/tokenizer.h"
#include "refusals.h"
#include "support/scratch_folder.h"

namespace {

void read_files(std::string_view bytes) {
  const tw::ScratchFolder folder;
  for (const std::string name :
       {"config.json", "tokenizer.json", "tokenizer_config.json", "preprocessor_config.json",
        "adapter_config.json", "adapter_model.safetensors", "model.safetensors"}) {
    const std::string mark = "\n=" + name + "\n";
    if (const size_t start = bytes.find(mark); start != std::string_view::npos) {
      const std::string_view rest = bytes.substr(start + mark.size());
      tw::write_file(folder / name, rest.substr(0, rest.find("\n=end\n")));
    }
  }
  const auto [model, projector] = tw::hub::read_folder(folder / "");
  std::vector<tw::gguf::File> adapters;
  if (bytes.find("=adapter_config") != std::string_view::npos)
    adapters.push_back(tw::hub::read_adapter(folder / "", model.text("general.architecture")));
  tw::families::import_decoder(model, tw::families::read_settings(model), adapters);
  if (projector)
    tw::families::import_tower(*projector, tw::families::read_tower_settings(*projector));
  tw::llm::Tokenizer(model, "").encode({"the  caf\u00e9's 123"});
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return tw::testing::accept_refusals(data, size, read_files);
}

#include <filesystem>
#include <fstream>

#include "engine/engine.h"

namespace tw {
namespace {

bool starts_with_mark(const std::string& path, std::string_view mark) {
  // Reading a pipe would wait, and take its bytes.
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return false;
  std::string start(mark.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == mark;
}

bool is_checkpoint(const std::filesystem::path& folder) {
  const auto has = [&](const char* name) {
    std::error_code ignored;
    return std::filesystem::exists(folder / name, ignored);
  };
  return has("config.json") && (has("model.safetensors") || has("model.safetensors.index.json"));
}

}  // namespace

SourceKind kind_of(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return is_checkpoint(path) ? SourceKind::LanguageModel : SourceKind::Export;
  std::string name = path;
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name.ends_with(".py")) return SourceKind::Kernel;
  return name.ends_with(".gguf") || starts_with_mark(path, "GGUF") ? SourceKind::LanguageModel
                                                                   : SourceKind::Model;
}

SourcePtr open(const std::string& path, Opener open_language_model, const std::string& function) {
  switch (kind_of(path)) {
    case SourceKind::Export: return std::make_shared<ExportSource>(path);
    case SourceKind::Kernel: return std::make_shared<KernelSource>(read_function(path, function));
    case SourceKind::LanguageModel: return open_language_model(path);
    default: return std::make_shared<OnnxSource>(path);
  }
}

}  // namespace tw

#include "export/export.h"

#include <filesystem>

#include "compile/pipeline.h"
#include "execute/prepare.h"
#include "export/library.h"
#include "export/source_files.h"
#include "export/web/wasm_files.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr size_t kMaxNameLength = 64;

/// The last file marks a folder as an export, whose files may be replaced.
void protect_other_files(const std::filesystem::path& folder,
                         const std::vector<FileContent>& files) {
  std::error_code ignored;
  if (std::filesystem::exists(folder / files.back().name, ignored)) return;
  for (const FileContent& file : files) {
    if (std::filesystem::exists(folder / file.name, ignored)) {
      fail(
          "'{}' is not an export of this kind, and its '{}' would be overwritten. Choose another "
          "folder",
          folder.string(), file.name);
    }
  }
}

/// For a GPU or for WebAssembly.
std::vector<FileContent> files_for(const Target& target, const ExportContent& content) {
  const Program program =
      prepare(build_program(content.graph, target, {.passes = content.passes}).program);
  return target.gpu != nullptr ? source_files(program, content) : wasm_files(program, content);
}

}  // namespace

/// Letters, digits and single underscores between them.
std::string safe_name(std::string_view text) {
  std::string name;
  for (const char letter : text.substr(0, kMaxNameLength)) {
    const bool is_plain = (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
                          (letter >= 'A' && letter <= 'Z');
    if (is_plain || (!name.empty() && name.back() != '_')) name += is_plain ? letter : '_';
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() ? "model" : name;
}

void write_export(const ExportContent& content, const std::string& folder) {
  const std::vector<Target>& targets = content.targets;
  const auto special = std::ranges::find_if(targets, [](const Target& target) {
    return target.gpu != nullptr || target.architecture == Architecture::Wasm;
  });
  if (special != targets.end() && !content.language_tables.empty())
    fail("a language model exports as a C library or for a GPU, but not for '{}'", special->name);
  if (special != targets.end() && targets.size() > 1)
    fail("an export for '{}' has one target. Write a folder for each", special->name);
  const std::vector<FileContent> files =
      special != targets.end() ? files_for(*special, content) : library_files(content);
  protect_other_files(folder, files);
  write_files(folder, files);
}

}  // namespace tw

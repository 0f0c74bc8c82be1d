#include "export/export.h"

#include <filesystem>

#include "compile/pipeline.h"
#include "execute/prepare.h"
#include "export/library.h"
#include "export/source_files.h"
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
      fail("'{}' is not an export, and its '{}' would be overwritten. Choose another folder",
           folder.string(), file.name);
    }
  }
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
  const bool is_for_gpu =
      std::ranges::any_of(targets, [](const Target& target) { return target.gpu != nullptr; });
  if (is_for_gpu && !content.language_tables.empty())
    fail("a language model exports for CPUs only");
  if (is_for_gpu && targets.size() > 1)
    fail("an export for a GPU has one target. Write a folder for each");
  const std::vector<FileContent> files =
      is_for_gpu
          ? source_files(
                prepare(
                    build_program(content.graph, targets[0], {.passes = content.passes}).program),
                *targets[0].gpu, content.name)
          : library_files(content);
  protect_other_files(folder, files);
  write_files(folder, files);
}

}  // namespace tw

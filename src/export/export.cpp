#include "export/export.h"

#include <filesystem>

#include "export/library.h"
#include "export/source_files.h"
#include "graph/builder.h"

namespace tw {
namespace {

constexpr size_t kMaxNameLength = 64;
/// Where the library will run is unknown, so its work is divided for a small machine.
constexpr int64_t kDefaultThreads = 4;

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

std::string choose_name(const Recipe& recipe, const std::string& wanted) {
  if (wanted.empty()) return safe_name(name_of(recipe));
  if (safe_name(wanted) != wanted)
    fail("'{}' cannot be part of a name in C. Try '{}'", wanted, safe_name(wanted));
  return wanted;
}

std::vector<Target> choose_targets(const Recipe& recipe, std::vector<std::string> names) {
  if (names.empty()) names = {recipe.options.target};
  return map(names, [&](const std::string& name) {
    return make_target({name, recipe.options.threads.value_or(kDefaultThreads)});
  });
}

Graph graph_to_export(const Recipe& recipe, const Target& target) {
  try {
    return graph_of(recipe, target.name);
  } catch (const NeedsInputValues& need) {
    fail("the model cannot be exported, since it needs the compiler when it runs: {}", need.what());
  }
}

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

void write_export(const Recipe& recipe, const std::string& folder, const ExportOptions& options) {
  const std::string name = choose_name(recipe, options.name);
  const std::vector<Target> targets = choose_targets(recipe, options.targets);
  const Graph graph = graph_to_export(recipe, targets[0]);
  const bool is_for_gpu =
      std::ranges::any_of(targets, [](const Target& target) { return target.gpu != nullptr; });
  if (is_for_gpu && targets.size() > 1)
    fail("an export for a GPU has one target. Write a folder for each");
  const std::vector<FileContent> files =
      is_for_gpu ? source_files(build_module(graph, targets[0]), name)
                 : library_files(graph, targets, name, std::get_if<KernelSource>(&recipe.source));
  protect_other_files(folder, files);
  write_files(folder, files);
}

}  // namespace tw

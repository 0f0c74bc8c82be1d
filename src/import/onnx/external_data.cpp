#include "import/onnx/external_data.h"

#include <filesystem>
#include <set>

#include "support/error.h"

namespace tw::onnx {
namespace {

namespace fs = std::filesystem;

/// With every link followed.
fs::path resolve(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::canonical(path, error);
  if (error) fail("cannot open '{}': {}", path.string(), error.message());
  return resolved;
}

bool lies_in(const fs::path& folder, const fs::path& file) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

Bytes map_location(const std::string& location, const fs::path& place) {
  const auto refuse = [&] {
    fail("its external data '{}' lies outside the model's folder", location);
  };
  const fs::path relative(location);
  if (relative.is_absolute() || std::ranges::count(relative, "..") > 0 ||
      location.find('\0') != std::string::npos)
    refuse();
  const auto folder_of = [](const fs::path& path) {
    return fs::is_directory(resolve(path)) ? path : path.parent_path();
  };
  const fs::path folder = folder_of(place);
  const fs::path file = resolve(folder / relative);
  if (!lies_in(resolve(folder / "."), file) && file.parent_path() != folder_of(resolve(place)))
    refuse();
  return map_file(file);
}

}  // namespace

std::set<std::string> external_locations(const ModelProto& model) {
  std::set<std::string> locations;
  walk_model(model, [&](const TensorProto& tensor) {
    if (const auto location = external_location(tensor)) locations.insert(*location);
  });
  return locations;
}

void map_external_data(ModelProto& model, const std::string& place) {
  for (const std::string& location : external_locations(model)) {
    if (model.files.external.contains(location)) continue;
    try {
      model.files.external.emplace(location, map_location(location, place));
    } catch (const Error& error) {
      model.missing_files[location] = error.what();
    }
  }
}

}  // namespace tw::onnx

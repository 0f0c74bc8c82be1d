#include "import/onnx/external_data.h"

#include <filesystem>
#include <set>

#include "support/error.h"

namespace tw::onnx {
namespace {

namespace fs = std::filesystem;

struct LocationFinder {
  std::set<std::string> locations;

  void visit(const TensorProto& tensor) {
    if (const auto location = external_location(tensor)) locations.insert(*location);
  }

  void visit(const std::map<std::string, Attribute>& attributes) {
    for (const auto& [name, attribute] : attributes) {
      if (const auto* tensor = std::get_if<TensorProto>(&attribute.value)) visit(*tensor);
      if (const auto* body = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.value))
        visit(**body);
    }
  }

  void visit(const GraphProto& graph) {
    for (const TensorProto& tensor : graph.initializers) visit(tensor);
    for (const NodeProto& node : graph.nodes) visit(node.attributes);
  }
};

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

Bytes map_location(const std::string& location, const fs::path& model_path) {
  const auto refuse = [&] {
    fail("its external data '{}' lies outside the model's folder", location);
  };
  const fs::path relative(location);
  if (relative.is_absolute() || std::ranges::count(relative, "..") > 0 ||
      location.find('\0') != std::string::npos)
    refuse();
  const fs::path folder = model_path.parent_path();
  const fs::path file = resolve(folder / relative);
  if (!lies_in(resolve(folder / "."), file) &&
      file.parent_path() != resolve(model_path).parent_path())
    refuse();
  return map_file(file);
}

}  // namespace

void map_external_data(ModelProto& model, const std::string& model_path) {
  LocationFinder finder;
  finder.visit(model.graph);
  for (const auto& [name, function] : model.functions) {
    finder.visit(function.body);
    finder.visit(function.defaults);
  }
  for (const std::string& location : finder.locations) {
    try {
      model.files.external.emplace(location, map_location(location, model_path));
    } catch (const Error& error) {
      model.missing_files[location] = error.what();
    }
  }
}

}  // namespace tw::onnx

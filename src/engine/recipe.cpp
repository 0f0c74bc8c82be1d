#include "engine/recipe.h"

#include "support/error.h"

namespace tw {
namespace {

std::vector<Bytes> list_of(const onnx::Files& files) {
  return concat({files.model}, map(files.external, [](const auto& entry) { return entry.second; }));
}

Digest digest_of_files(const onnx::Files& files) {
  std::vector<std::string> parts = map(list_of(files), digest_of_file);
  for (const auto& [location, bytes] : files.external) parts.push_back(location);
  return digest_of_parts({parts.begin(), parts.end()});
}

}  // namespace

OnnxSource::OnnxSource(const onnx::ModelProto& model)
    : files_(model.files), missing_files_(model.missing_files), digest_(digest_of_files(files_)) {}

onnx::ModelProto OnnxSource::parse() const {
  onnx::ModelProto model = onnx::parse_model(files());
  model.missing_files = missing_files_;
  return model;
}

const onnx::Files& OnnxSource::files() const {
  if (std::ranges::any_of(list_of(files_), is_cut_short) || digest_of_files(files_) != digest_)
    fail("the model's file has been overwritten since it was compiled. Compile it again");
  return files_;
}

void OnnxSource::release_pages() const {
  for (const Bytes& file : list_of(files_)) tw::release_pages(file);
}

std::string name_of(const Recipe& recipe) {
  if (const auto* model = std::get_if<OnnxSource>(&recipe.source)) return model->name();
  const auto* kernel = std::get_if<KernelSource>(&recipe.source);
  return kernel != nullptr ? kernel->func.name : "";
}

std::shared_ptr<CompiledFunction> compile(KernelSource source, const CompileOptions& options) {
  for (auto& [name, constant] : source.options.constants) {
    const Tensor copy = Tensor::uninitialized(constant.type(), constant.dims());
    std::copy_n(constant.data(), constant.byte_size(), copy.data());
    constant = copy;
  }
  auto kernel =
      std::make_shared<CompiledFunction>(source.func, make_target(options), source.options);
  kernel->model()->recipe = std::make_shared<const Recipe>(Recipe{std::move(source), options});
  return kernel;
}

Graph graph_of(const Recipe& recipe, const std::string& target) {
  CompileOptions options = recipe.options;
  options.target = target;
  return std::visit(
      Cases{[&](const OnnxSource& source) { return build_graph(source.parse(), options); },
            [](const KernelSource& source) { return graph_of(source.func, source.options); },
            [](const ExportSource& source) -> Graph {
              fail("'{}' is already an export. Start from the model that it was made from",
                   source.folder);
            }},
      recipe.source);
}

}  // namespace tw

#include "convert.h"

namespace tilewright {

std::vector<NamedArray> Model::run(const std::vector<NamedArray>& inputs,
                                   const std::vector<NamedArray>& out) const {
  return guarded([&] {
    const tw::Model& model = *compiled_in(*this).model;
    compiled_in(*this).source->require_numbers();
    const std::vector<tw::NamedTensor> named = to_tensors(inputs);
    std::vector<tw::Tensor> outputs(model.outputs().size());
    for (const auto& [name, array] : out) outputs[model.output_position(name)] = to_tensor(array);
    model.run(model.arrange(named), outputs);
    size_t position = 0;
    return tw::map(outputs, [&](const tw::Tensor& output) {
      return NamedArray{model.outputs()[position++]->name, to_array(output)};
    });
  });
}

Model compile(const std::filesystem::path& path, const Options& options) {
  return guarded([&] {
    switch (tw::kind_of(path)) {
      case tw::SourceKind::Kernel:
        tw::fail("'{}' is a kernel. Compile what `parse` makes of its text", path.string());
      case tw::SourceKind::LanguageModel:
        tw::fail("'{}' is a language model. Open it with LanguageModel", path.string());
      case tw::SourceKind::Export:
        tw::fail("'{}' is a folder. If it is an export, use load", path.string());
      default:
        return compile_as<Model>(std::make_shared<tw::OnnxSource>(path.string()),
                                 to_options(options), options.tune);
    }
  });
}

Model compile(std::span<const std::byte> bytes, const Options& options) {
  return guarded(
      [&] { return compile_as<Model>(open_bytes(bytes), to_options(options), options.tune); });
}

}  // namespace tilewright

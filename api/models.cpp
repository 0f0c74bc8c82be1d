#include "convert.h"

namespace tilewright {

std::vector<NamedArray> Model::run(const std::vector<NamedArray>& inputs,
                                   const std::vector<NamedArray>& out) const {
  return guarded([&] {
    const auto& model = Access::unwrap<tw::Model>(*this);
    const auto named = tw::map(inputs, [](const NamedArray& input) {
      return tw::NamedTensor{input.name, to_tensor(input.array)};
    });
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
    return Access::wrap<Model>(tw::compile(tw::onnx::read_model(path), to_options(options)));
  });
}

Model compile(std::span<const std::byte> bytes, const Options& options) {
  const std::string_view view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return guarded([&] {
    return Access::wrap<Model>(
        tw::compile(tw::onnx::parse_model({tw::Bytes::copy_of(view)}), to_options(options)));
  });
}

}  // namespace tilewright

#include "import/gguf/weights.h"

#include "import/gguf/formats.h"
#include "ops/elementwise.h"

namespace tw::gguf {

const TensorInfo& Weights::find(const std::string& name, const Dims& dims) {
  if (!has(name)) fail("the file has no tensor '{}'", name);
  const TensorInfo& tensor = file_.tensors().at(name);
  if (tensor.dims != dims) {
    fail("the tensor '{}' must have shape {}, but has shape {}", name, format_dims(dims),
         format_dims(tensor.dims));
  }
  used_.insert(name);
  return tensor;
}

Buffer Weights::constant(const std::string& name, const TensorInfo& tensor) {
  const WeightFormat& format = *find_format(tensor.type);
  Dims dims = tensor.dims;
  dims.back() /= format.block;
  if (format.is_quantized()) dims.push_back(format.block_bytes);
  return graph_.constant(
      name, {format.stored, dims, const_cast<char*>(tensor.data.data()), file_.bytes().owner});
}

Buffer Weights::floats(const std::string& name, const Dims& dims) {
  const TensorInfo& tensor = find(name, dims);
  if (find_format(tensor.type)->is_quantized())
    fail("the tensor '{}' must hold floats, but is {}", name, type_name(tensor.type));
  Buffer stored = constant(name, tensor);
  if (stored->type == kFloat32) return stored;
  graph_.set_origin(name, name);
  return elementwise(graph_, {stored}, [](const Exprs& v) { return cast(kFloat32, v[0]); });
}

Projections Weights::projections(const std::vector<std::pair<std::string, int64_t>>& layers,
                                 int64_t depth) {
  std::vector<LinearLayer> found;
  for (const auto& [name, outputs] : layers) {
    const TensorInfo& tensor = find(name + ".weight", {outputs, depth});
    const Buffer bias = has(name + ".bias") ? floats(name + ".bias", {outputs}) : Buffer();
    found.push_back({find_format(tensor.type), constant(name + ".weight", tensor), bias});
  }
  return {graph_, found};
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : file_.tensors()) {
    if (!used_.contains(name))
      fail("the tensor '{}' has no place in this architecture, as far as it is supported", name);
  }
}

}  // namespace tw::gguf

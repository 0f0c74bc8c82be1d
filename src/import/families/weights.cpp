#include "import/families/weights.h"

#include "import/gguf/formats.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/progress.h"

namespace tw::families {

gguf::TensorInfo Weights::find(const std::string& name, const Dims& dims) {
  if (!has(name)) fail("the file has no tensor '{}'", name);
  const gguf::TensorInfo& tensor = file_.tensors().at(name);
  const auto counts = [](int64_t extent) { return extent != 1; };
  if (filter(tensor.dims, counts) != filter(dims, counts)) {
    fail("the tensor '{}' must have shape {}, but has shape {}", name, format_dims(dims),
         format_dims(tensor.dims));
  }
  const WeightFormat* format = gguf::find_format(tensor.type);
  if (format == nullptr || dims.back() % format->block != 0)
    fail("the tensor '{}' cannot be {}", name, gguf::type_name(tensor.type));
  used_.insert(name);
  return {dims, tensor.type, tensor.read};
}

Buffer Weights::constant(const std::string& name, const gguf::TensorInfo& tensor) {
  const WeightFormat& format = *gguf::find_format(tensor.type);
  Dims dims = tensor.dims;
  dims.back() /= format.block;
  if (format.is_quantized()) dims.push_back(format.block_bytes);
  report_progress("reading weights", used_.size(), file_.tensors().size());
  const Bytes data = tensor.read();
  return graph_.constant(name,
                         {format.stored, dims, const_cast<char*>(data.view.data()), data.owner});
}

Buffer Weights::floats(const std::string& name, const Dims& dims) {
  const gguf::TensorInfo tensor = find(name, dims);
  if (gguf::find_format(tensor.type)->is_quantized())
    fail("the tensor '{}' must hold floats, but is {}", name, gguf::type_name(tensor.type));
  Buffer stored = constant(name, tensor);
  if (stored->type == kFloat32) return stored;
  graph_.set_origin(name, name);
  return elementwise(graph_, {stored}, [](const Exprs& v) { return cast(kFloat32, v[0]); });
}

Buffer Weights::dequantized(const std::string& name, const Dims& dims) {
  const gguf::TensorInfo tensor = find(name, dims);
  const WeightFormat& format = *gguf::find_format(tensor.type);
  if (!format.is_quantized()) return floats(name, dims);
  graph_.set_origin(name, name);
  return dequantize_blocks(graph_, as_vector(graph_, constant(name, tensor)), format,
                           {dims.begin(), dims.end()}, kFloat32);
}

Projections Weights::projections(const LayerSizes& layers, int64_t depth,
                                 std::optional<int64_t> experts) {
  std::vector<LinearLayer> found;
  for (const auto& [name, outputs] : layers) {
    const Dims rows = experts ? Dims{*experts, outputs} : Dims{outputs};
    gguf::TensorInfo tensor = find(name + ".weight", concat(rows, {depth}));
    if (experts && outputs % kPanel != 0)
      fail("each expert of '{}' must have a multiple of {} outputs, but has {}", name, kPanel,
           outputs);
    tensor.dims = {experts.value_or(1) * outputs, depth};
    const Buffer bias =
        has(name + ".bias") ? as_vector(graph_, floats(name + ".bias", rows)) : Buffer();
    found.push_back({gguf::find_format(tensor.type), constant(name + ".weight", tensor), bias});
  }
  return {graph_, found};
}

void Weights::ignore(const std::string& start) {
  for (const auto& [name, tensor] : file_.tensors()) {
    if (name.starts_with(start)) used_.emplace(name);
  }
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : file_.tensors()) {
    if (!used_.contains(name))
      fail("the tensor '{}' has no place in this architecture, as far as it is supported", name);
  }
}

}  // namespace tw::families

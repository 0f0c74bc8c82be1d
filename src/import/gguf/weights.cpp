#include "import/gguf/weights.h"

#include "import/gguf/formats.h"

namespace tw::gguf {

std::vector<Matrix> Projections::apply(GraphBuilder& graph, const Expr& rows,
                                       const RowRule& input) const {
  const std::vector<Buffer> results =
      map(stacks_, [&](const PackedMatrix& stack) { return project(graph, rows, input, stack); });
  return map(layers_, [&](const Layer& layer) -> Matrix {
    return [result = results[layer.stack], start = stacks_[layer.stack].start(layer.source),
            bias = layer.bias](const Expr& row, const Expr& column) {
      const Expr sum = result[{row, start + column}];
      return bias ? sum + bias[{column}] : sum;
    };
  });
}

Buffer Projections::add_to(GraphBuilder& graph, const Buffer& base, double scale,
                           const RowRule& input) const {
  const Buffer& bias = layers_[0].bias;
  return project(graph, base->shape[0], input, stacks_[0],
                 [&](const Expr& sum, const Expr& row, const Expr& column) {
                   const Expr result = bias ? sum + bias[{column}] : sum;
                   return base[{row, column}] + (scale == 1 ? result : result * scale);
                 });
}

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
  return graph_.compute(stored->shape, [&](const Exprs& at) { return widen(stored[at]); });
}

Projections Weights::projections(const std::vector<std::pair<std::string, int64_t>>& layers,
                                 int64_t depth) {
  Projections result;
  std::vector<std::uint32_t> types;
  std::vector<std::vector<Buffer>> sources(layers.size());
  for (const auto& [name, outputs] : layers) {
    const TensorInfo& tensor = find(name + ".weight", {outputs, depth});
    push_unique(types, tensor.type);
    const size_t stack = index_of(types, tensor.type);
    result.layers_.push_back({stack, sources[stack].size(),
                              has(name + ".bias") ? floats(name + ".bias", {outputs}) : Buffer()});
    sources[stack].push_back(constant(name + ".weight", tensor));
  }
  for (size_t stack = 0; stack < types.size(); ++stack) {
    const std::string name = sources[stack][0]->name;
    graph_.set_origin("packing " + name, name);
    result.stacks_.emplace_back(graph_, *find_format(types[stack]), sources[stack]);
  }
  return result;
}

void Weights::require_all_used() const {
  for (const auto& [name, tensor] : file_.tensors()) {
    if (!used_.contains(name))
      fail("the tensor '{}' has no place in this architecture, as far as it is supported", name);
  }
}

}  // namespace tw::gguf

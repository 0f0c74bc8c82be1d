#include "import/onnx/operators/labels.h"

#include "ops/movement.h"

namespace tw::onnx {
namespace {

template <class T>
Tensor vector_holding(DType type, const std::vector<T>& elements) {
  return Tensor::copy_strided(type, {std::ssize(elements)}, elements.data(), {sizeof(T)});
}

Labels read_labels(NodeView& node, const std::string& attribute) {
  const auto mentions = [&](std::string_view word) {
    return attribute.find(word) != std::string::npos;
  };
  if (mentions("string")) return {vector_holding(kInt64, node.codes(attribute)), true};
  if (mentions("float")) return {vector_holding(kFloat32, node.reals(attribute))};
  if (!mentions("tensor")) return {vector_holding(kInt64, node.integers(attribute))};
  const Tensor tensor = node.tensor(attribute);
  return {tensor.reshaped({tensor.size()}), node.is_tensor_of_strings(attribute)};
}

}  // namespace

Labels labels_of(NodeView& node, const std::vector<std::string>& attributes) {
  std::optional<Labels> found;
  for (const std::string& attribute : attributes) {
    if (!node.has(attribute)) continue;
    Labels labels = read_labels(node, attribute);
    if (!found || found->tensor.size() == 0) found = std::move(labels);
  }
  if (!found) fail("it needs one of the attributes {}", join(attributes));
  return *found;
}

Buffer as_rows(NodeView& node) {
  const Buffer& x = node.input(0);
  require_rank(x, 1, 2, "the input");
  return x.rank() == 2 ? x : reshape(node.graph, x, {1, x->shape[0]});
}

std::vector<double> numbers_in(NodeView& node, const std::string& attribute) {
  const Tensor tensor = node.tensor(attribute);
  const DType type = tensor.type();
  std::vector<double> numbers;
  for (int64_t at = 0, size = tensor.size(); at < size; ++at)
    numbers.push_back(Scalar::read(type, tensor.data() + at * type.bytes()).cast(kFloat64).real());
  return numbers;
}

}  // namespace tw::onnx

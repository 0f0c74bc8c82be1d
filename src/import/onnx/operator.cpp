#include "import/onnx/operator.h"

#include <bit>

#include "ir/printer.h"
#include "plan/arguments.h"

namespace tw::onnx {

NodePlace NodePlace::step(uint64_t choice) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return {std::rotl((path + choice + 1) * kGoldenRatio, 29) * kGoldenRatio, iterations};
}

NodePlace NodePlace::in_iteration(const Expr& index) const {
  const auto unrolled = static_cast<uint64_t>(index.as_int().value_or(-1));
  return {step(unrolled).path, concat(iterations, {index})};
}

NodeView::NodeView(GraphBuilder& builder, const ModelProto& model, const NodeProto& node,
                   std::vector<Buffer> inputs, NodePlace where)
    : graph(builder),
      opset(model.opsets.at(node.domain)),
      place(std::move(where)),
      model_(model),
      node_(node),
      inputs_(std::move(inputs)) {}

bool NodeView::has_input(size_t position) const {
  allow_inputs(position + 1);
  return position < inputs_.size() && inputs_[position];
}

const Buffer& NodeView::input(size_t position) const {
  if (!has_input(position)) fail("input {} is missing", position);
  return inputs_[position];
}

Buffer NodeView::optional_input(size_t position) const {
  return has_input(position) ? inputs_[position] : Buffer();
}

std::string NodeView::output_name(size_t position) const {
  return position < output_count() ? node_.outputs[position] : "";
}

std::vector<Buffer> NodeView::inputs() const {
  return map(axis_range(0, std::max<size_t>(inputs_.size(), 1)),
             [&](size_t position) { return input(position); });
}

template <class T>
T NodeView::get(const std::string& attribute, std::optional<T> fallback, std::string_view kind) {
  read_.insert(attribute);
  const auto found = node_.attributes.find(attribute);
  if (found == node_.attributes.end()) {
    if (!fallback) fail("the attribute '{}' is missing", attribute);
    return *std::move(fallback);
  }
  const T* value = std::get_if<T>(&found->second.value);
  if (value == nullptr) fail("the attribute '{}' must be {}", attribute, kind);
  return *value;
}

int64_t NodeView::integer(const std::string& attribute, std::optional<int64_t> fallback) {
  return get(attribute, fallback, "an integer");
}

double NodeView::real(const std::string& attribute, std::optional<double> fallback) {
  return get<float>(
      attribute, fallback ? std::optional(static_cast<float>(*fallback)) : std::nullopt, "a float");
}

std::string NodeView::text(const std::string& attribute, std::optional<std::string> fallback) {
  return get(attribute, std::move(fallback), "a string");
}

Dims NodeView::integers(const std::string& attribute, std::optional<Dims> fallback) {
  return get(attribute, std::move(fallback), "a list of integers");
}

std::vector<float> NodeView::reals(const std::string& attribute,
                                   std::optional<std::vector<float>> fallback) {
  return get(attribute, std::move(fallback), "a list of floats");
}

Tensor NodeView::tensor(const std::string& attribute) {
  return decode_tensor(get<TensorProto>(attribute, {}, "a tensor"), model_);
}

std::vector<std::string> NodeView::texts(const std::string& attribute,
                                         std::vector<std::string> fallback) {
  return get(attribute, std::optional(std::move(fallback)), "a list of strings");
}

int64_t NodeView::code(const std::string& attribute, std::optional<std::string> fallback) {
  return model_.vocabulary.code_of(text(attribute, std::move(fallback)));
}

Dims NodeView::codes(const std::string& attribute) {
  return map(get<std::vector<std::string>>(attribute, {}, "a list of strings"),
             [&](const std::string& word) { return model_.vocabulary.code_of(word); });
}

bool NodeView::is_tensor_of_strings(const std::string& attribute) {
  return strings_in(get<TensorProto>(attribute, {}, "a tensor")).has_value();
}

const GraphProto& NodeView::subgraph(const std::string& attribute) {
  return *get<std::shared_ptr<const GraphProto>>(attribute, {}, "a graph");
}

std::optional<Exprs> NodeView::sizes(const std::string& attribute, size_t position) {
  if (has_input(position)) return graph.read_sizes(input(position));
  if (!has(attribute)) return std::nullopt;
  const Dims values = integers(attribute);
  return Exprs(values.begin(), values.end());
}

std::optional<Dims> NodeView::constants(const std::string& attribute, size_t position) {
  const std::optional<Exprs> values = sizes(attribute, position);
  std::optional<Dims> known = values ? static_dims(*values) : std::nullopt;
  if (values && !known) {
    graph.demand_constant(
        input(position),
        fmt::format("'{}' must be a constant, but it is computed at run time", attribute));
  }
  return known;
}

Expr NodeView::scalar(size_t position) const {
  const Buffer& value = input(position);
  graph.require(eq(value.size(), 1),
                fmt::format("input {} must have one element, but has shape {}", position,
                            escape_message(format_shape(value->shape))));
  return graph.fold(value[Exprs(value.rank(), 0)]);
}

void NodeView::require_all_read() const {
  for (const std::string& name : slice(node_.inputs, inputs_taken_)) {
    if (!name.empty()) fail("it has no use for its input '{}', which is one too many", name);
  }
  for (const auto& [name, attribute] : node_.attributes) {
    if (!read_.contains(name)) fail("the attribute '{}' is not supported", name);
  }
}

}  // namespace tw::onnx

#include "onnx/importer.h"

#include "onnx/scope.h"

namespace tw::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

const OperatorTable& operators() {
  static const OperatorTable all = [] {
    OperatorTable table;
    for (const auto& family :
         {activation_operators,    algebra_operators,     arrangement_operators,
          attention_operators,     elementwise_operators, linear_attention_operators,
          microsoft_operators,     movement_operators,    network_operators,
          normalization_operators, ordered_operators,     packing_operators,
          quantization_operators,  random_operators,      recurrent_operators,
          reduction_operators,     resize_operators,      sampling_operators,
          signal_operators,        source_operators,      traditional_operators}) {
      table.merge(family());
    }
    return table;
  }();
  return all;
}

class Importer {
 public:
  Importer(const Model& model, const PinnedShapes& shapes, const OperatorTable& table)
      : import_{model, table} {
    // An input that has an initializer is a weight, as older exporters wrote them.
    std::set<std::string> weights;
    for (const TensorProto& tensor : model.graph.initializers) weights.insert(tensor.name);
    const std::vector<ValueInfo> inputs = filter(
        model.graph.inputs, [&](const ValueInfo& info) { return !weights.contains(info.name); });
    pin_symbols(inputs, shapes);
    inputs_ = map(inputs, [&](const ValueInfo& info) { return add_input(info, shapes); });
    if (model.graph.outputs.empty()) fail("the model has no outputs");
  }

  Graph run(const PinnedValues& values) && {
    const GraphProto& graph = import_.model.graph;
    GraphBuilder& builder = import_.builder;
    Scope scope(import_, graph);
    for (const Buffer& input : inputs_) {
      const auto pinned = values.find(input->name);
      scope.define(input->name, Value::of(pinned == values.end()
                                              ? input
                                              : builder.constant(input->name, pinned->second)));
    }
    const Values results = scope.run();
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].kind != Value::Kind::Tensor)
        fail("output '{}' is not a tensor, and only tensors are supported", graph.outputs[i].name);
      builder.output(graph.outputs[i].name, results[i].tensor());
    }
    return std::move(builder).finish();
  }

  Graph signature() {
    const auto declare = [&](const ValueInfo& info) {
      return Buffer(info.name, info.element_type == 0 ? kFloat32 : element_type(info.element_type),
                    info.shape ? declared_shape(info) : Exprs());
    };
    return {inputs_, map(import_.model.graph.outputs, declare)};
  }

 private:
  /// Pinning an extent that has a name pins it in every input.
  void pin_symbols(const std::vector<ValueInfo>& inputs, const PinnedShapes& shapes) {
    for (const auto& [name, dims] : shapes) {
      const auto info = std::ranges::find(inputs, name, &ValueInfo::name);
      if (info == inputs.end()) {
        fail("a shape is given for '{}', but the inputs are: {}", name,
             join(map(inputs, [](const ValueInfo& input) { return input.name; })));
      }
      if (!info->shape) continue;
      if (info->shape->size() != dims.size())
        fail("input '{}' has {} dimensions, but the shape {} is given", name, info->shape->size(),
             format_dims(dims));
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        const auto* symbol = std::get_if<std::string>(&(*info->shape)[axis]);
        if (symbol != nullptr && is_anonymous(*symbol)) continue;
        const Expr extent = symbol != nullptr ? symbols_.emplace(*symbol, dims[axis]).first->second
                                              : std::get<int64_t>((*info->shape)[axis]);
        if (extent.as_int() != dims[axis]) {
          fail("axis {} of input '{}' is {}, but the shape {} is given", axis, name,
               extent.as_int().value(), format_dims(dims));
        }
      }
    }
  }

  static bool is_anonymous(const std::string& symbol) {
    return symbol.empty() || symbol == "?" || symbol == "None";
  }

  Buffer add_input(const ValueInfo& info, const PinnedShapes& shapes) {
    if (info.element_type == 0)
      fail("input '{}' is not a tensor, and only tensors are supported", info.name);
    DType type;
    try {
      type = element_type(info.element_type);
    } catch (const Error& error) {
      fail("input '{}': {}", info.name, error.what());
    }
    if (const auto pinned = shapes.find(info.name); pinned != shapes.end())
      return import_.builder.input(info.name, type, {pinned->second.begin(), pinned->second.end()});
    if (!info.shape)
      fail(
          "the model does not say how many dimensions input '{}' has. Give its shape when "
          "compiling",
          info.name);
    return import_.builder.input(info.name, type, declared_shape(info));
  }

  Exprs declared_shape(const ValueInfo& info) {
    Exprs shape;
    for (const auto& extent : *info.shape) {
      const auto* symbol = std::get_if<std::string>(&extent);
      if (symbol == nullptr) {
        shape.emplace_back(std::get<int64_t>(extent));
      } else if (is_anonymous(*symbol)) {
        shape.push_back(make_size_var(fmt::format("{}_{}", info.name, shape.size())));
      } else {
        shape.push_back(symbols_.emplace(*symbol, make_size_var(*symbol)).first->second);
      }
    }
    return shape;
  }

  Import import_;
  std::vector<Buffer> inputs_;
  std::map<std::string, Expr> symbols_;
};

}  // namespace

OperatorTable operators_with(const CustomOperators& custom) {
  OperatorTable table = operators();
  for (const auto& [name, func] : custom) table[name] = custom_operator(func);
  return table;
}

std::vector<std::string> describe_unknown_operators(const Model& model,
                                                    const OperatorTable& table) {
  std::map<std::string, std::vector<const NodeProto*>> missing;
  for (const NodeProto* node : find_unknown_nodes(model, table))
    missing[full_name(*node)].push_back(node);
  return map(missing, [&](const auto& entry) {
    const NodeProto& first = *entry.second[0];
    const auto opset = model.opsets.find(first.domain);
    return fmt::format(
        "{}{}{}", label(first),
        opset == model.opsets.end() ? "" : fmt::format(" of opset {}", opset->second),
        entry.second.size() > 1 ? fmt::format(" and {} more like it", entry.second.size() - 1)
                                : "");
  });
}

void require_known_opset(const Model& model) {
  if (const auto opset = model.opsets.find("");
      opset != model.opsets.end() && opset->second < kOldestOpset) {
    fail(
        "the model uses opset {}, and the oldest supported is {}. onnx.version_converter can "
        "upgrade it",
        opset->second, kOldestOpset);
  }
}

Graph import_model(const Model& model, const PinnedShapes& shapes, const PinnedValues& values,
                   const CustomOperators& custom) {
  const OperatorTable table = operators_with(custom);
  if (const auto missing = describe_unknown_operators(model, table); !missing.empty())
    fail("the model uses operators that are not supported: {}", join(missing, "; "));
  require_known_opset(model);
  return Importer(model, shapes, table).run(values);
}

Graph declared_signature(const Model& model, const PinnedShapes& shapes) {
  return Importer(model, shapes, operators()).signature();
}

}  // namespace tw::onnx

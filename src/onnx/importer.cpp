#include "onnx/importer.h"

#include "onnx/operator.h"

namespace tw::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

const OperatorTable& operators() {
  static const OperatorTable all = [] {
    OperatorTable table;
    for (const auto& family : {elementwise_operators, movement_operators, network_operators,
                               reduction_operators, source_operators}) {
      table.merge(family());
    }
    return table;
  }();
  return all;
}

std::string full_name(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
}

std::string label(const NodeProto& node) {
  const bool is_unnamed = node.name.empty() && !node.outputs.empty();
  return fmt::format("{} '{}'", full_name(node), is_unnamed ? node.outputs[0] : node.name);
}

/// Lists every operator that is missing, and not just the first.
void require_known_operators(const Model& model) {
  std::map<std::string, std::vector<const NodeProto*>> missing;
  for (const NodeProto& node : model.graph.nodes) {
    if (!operators().contains(full_name(node))) {
      missing[full_name(node)].push_back(&node);
    } else if (!model.opsets.contains(node.domain)) {
      fail("node {} is in a domain whose version the model does not give", label(node));
    }
  }
  const auto describe = [&](const auto& entry) {
    const NodeProto& first = *entry.second[0];
    const auto opset = model.opsets.find(first.domain);
    return fmt::format(
        "{}{}{}", label(first),
        opset == model.opsets.end() ? "" : fmt::format(" of opset {}", opset->second),
        entry.second.size() > 1 ? fmt::format(" and {} more like it", entry.second.size() - 1)
                                : "");
  };
  if (!missing.empty())
    fail("the model uses operators that are not supported: {}", join(map(missing, describe), "; "));
  if (const auto opset = model.opsets.find("");
      opset != model.opsets.end() && opset->second < kOldestOpset) {
    fail(
        "the model uses opset {}, and the oldest supported is {}. onnx.version_converter can "
        "upgrade it",
        opset->second, kOldestOpset);
  }
}

class Importer {
 public:
  explicit Importer(const Model& model) : model_(model) {
    for (const TensorProto& tensor : model.graph.initializers) initializers_[tensor.name] = &tensor;
  }

  Graph run(const PinnedShapes& shapes) && {
    // An input that has an initializer is a weight, as older exporters wrote them.
    const std::vector<ValueInfo> inputs = filter(model_.graph.inputs, [&](const ValueInfo& info) {
      return !initializers_.contains(info.name);
    });
    pin_symbols(inputs, shapes);
    for (const ValueInfo& info : inputs) define(info.name, add_input(info, shapes));
    for (const NodeProto& node : model_.graph.nodes) add_node(node);
    if (model_.graph.outputs.empty()) fail("the model has no outputs");
    for (const ValueInfo& info : model_.graph.outputs)
      builder_.output(info.name, lookup(info.name));
    return std::move(builder_).finish();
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
      return builder_.input(info.name, type, {pinned->second.begin(), pinned->second.end()});
    if (!info.shape)
      fail(
          "the model does not say how many dimensions input '{}' has. Give its shape when "
          "compiling",
          info.name);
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
    return builder_.input(info.name, type, shape);
  }

  void define(const std::string& name, const Buffer& value) {
    if (!values_.emplace(name, value).second) fail("the value '{}' is defined twice", name);
  }

  Buffer lookup(const std::string& name) {
    if (const auto value = values_.find(name); value != values_.end()) return value->second;
    const auto tensor = initializers_.find(name);
    if (tensor == initializers_.end())
      fail("nothing defines the value '{}' before it is used", name);
    return values_[name] = builder_.constant(name, decode_tensor(*tensor->second, model_));
  }

  void add_node(const NodeProto& node) {
    try {
      NodeView view(builder_, model_, node, map(node.inputs, [&](const std::string& name) {
                      return name.empty() ? Buffer() : lookup(name);
                    }));
      builder_.set_origin(label(node), node.outputs.empty() ? node.op_type : node.outputs[0]);
      const std::vector<Buffer> results = operators().at(full_name(node))(view).values;
      view.require_all_attributes_read();
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= results.size()) fail("output {} ('{}') is not supported", i, node.outputs[i]);
        define(node.outputs[i], results[i]);
      }
    } catch (const Error& error) {
      fail("node {} of opset {}: {}", label(node), model_.opsets.at(node.domain), error.what());
    }
  }

  const Model& model_;
  GraphBuilder builder_;
  std::map<std::string, const TensorProto*> initializers_;
  std::map<std::string, Buffer> values_;
  std::map<std::string, Expr> symbols_;
};

}  // namespace

Graph import_model(const Model& model, const PinnedShapes& shapes) {
  require_known_operators(model);
  return Importer(model).run(shapes);
}

}  // namespace tw::onnx

#include "import/onnx/scope.h"

#include "import/onnx/importer.h"
#include "import/onnx/operator_names.h"
#include "import/onnx/strings.h"
#include "support/progress.h"

namespace tw::onnx {
namespace {

/// Calls, unrolled loops and branches that cannot be joined all multiply the nodes.
constexpr int64_t kMaxNodesVisited = 1'000'000;
constexpr size_t kMaxCallDepth = 100;

void check_node_count(int64_t count) {
  if (count > kMaxNodesVisited) fail("the model expands to more than {} nodes", kMaxNodesVisited);
}

using Subgraph = std::shared_ptr<const GraphProto>;

const StructureTable& structure_operators() {
  static const StructureTable all = [] {
    StructureTable table = control_operators();
    table.merge(flex_attention_operators());
    table.merge(sequence_operators());
    table.merge(encoder_operators());
    table.merge(predictor_operators());
    return table;
  }();
  return all;
}

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  const auto found = model.functions.find({node.domain, node.op_type, node.overload});
  return found == model.functions.end() ? nullptr : &found->second;
}

/// Replaces each reference to an attribute by its value, and drops it if there is none.
GraphProto bind_attributes(GraphProto graph, const std::map<std::string, Attribute>& given) {
  for (NodeProto& node : graph.nodes) {
    std::erase_if(node.attributes, [&](const auto& entry) {
      return !entry.second.reference.empty() && !given.contains(entry.second.reference);
    });
    for (auto& [name, attribute] : node.attributes) {
      if (!attribute.reference.empty()) {
        attribute = given.at(attribute.reference);
      } else if (auto* body = std::get_if<Subgraph>(&attribute.value)) {
        *body = std::make_shared<const GraphProto>(bind_attributes(**body, given));
      }
    }
  }
  return graph;
}

struct UnknownNodeFinder {
  const ModelProto& model;
  const OperatorTable& operators;
  std::vector<const NodeProto*> unknown;
  std::vector<const FunctionProto*> callers;
  /// With each call counted as its function's nodes, so that too many are refused before any work.
  int64_t node_count = 0;
  std::map<const FunctionProto*, int64_t> node_counts;

  void visit_attributes(const std::map<std::string, Attribute>& attributes) {
    for (const auto& [name, attribute] : attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute.value)) visit(**body);
    }
  }

  void visit_call(const FunctionProto* function, const NodeProto& node) {
    if (contains(callers, function))
      fail("the function '{}' calls itself, which ONNX does not allow", full_name(node));
    if (callers.size() == kMaxCallDepth)
      fail("the model's functions are nested more than {} deep", kMaxCallDepth);
    if (const auto known = node_counts.find(function); known != node_counts.end()) {
      check_node_count(node_count += known->second);
      return;
    }
    const int64_t before = node_count;
    callers.push_back(function);
    visit_attributes(function->defaults);
    visit(function->body);
    callers.pop_back();
    node_counts[function] = node_count - before;
  }

  void visit(const GraphProto& graph) {
    for (const NodeProto& node : graph.nodes) {
      check_node_count(++node_count);
      visit_attributes(node.attributes);
      const std::string name = full_name(node);
      if (operators.contains(name) || structure_operators().contains(name)) {
        if (!model.opsets.contains(node.domain))
          fail("node {} is in a domain whose version the model does not give", label(node));
      } else if (const FunctionProto* function = find_function(model, node)) {
        visit_call(function, node);
      } else {
        unknown.push_back(&node);
      }
    }
  }
};

}  // namespace

std::string full_name(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
}

std::string label(const NodeProto& node) {
  const bool is_unnamed = node.name.empty() && !node.outputs.empty();
  return fmt::format("{} '{}'", full_name(node), is_unnamed ? node.outputs[0] : node.name);
}

std::vector<const NodeProto*> find_unknown_nodes(const ModelProto& model,
                                                 const OperatorTable& operators) {
  UnknownNodeFinder finder{model, operators};
  finder.visit(model.graph);
  return finder.unknown;
}

std::vector<std::string> operator_names() {
  const auto name = [](const auto& entry) { return entry.first; };
  return concat(map(operators_with({}), name), map(structure_operators(), name));
}

Scope::Scope(Import& import, const GraphProto& graph, const Scope* outer, NodePlace place)
    : import_(&import), graph_(&graph), outer_(outer), place_(std::move(place)) {
  for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
}

void Scope::define(const std::string& name, Value value) {
  if (!values_.emplace(name, std::move(value)).second)
    fail("the value '{}' is defined twice", name);
}

Value Scope::lookup(const std::string& name) const {
  if (name.empty()) return {};
  if (const auto value = values_.find(name); value != values_.end()) return value->second;
  const auto tensor = initializers_.find(name);
  if (tensor == initializers_.end()) {
    if (outer_ == nullptr) fail("nothing defines the value '{}'", name);
    return outer_->lookup(name);
  }
  Buffer& decoded = import_->initializers[tensor->second->encoded.data()];
  if (!decoded) {
    const std::map<std::string, Tensor>& given = import_->model.files.initializers;
    const bool is_given = graph_ == &import_->model.graph && given.contains(name);
    decoded = import_->builder.constant(
        name, is_given ? given.at(name) : decode_tensor(*tensor->second, import_->model));
  }
  return Value::of_labels(decoded, strings_in(*tensor->second).has_value());
}

Values Scope::call(const GraphProto& body, const Values& arguments, const NodePlace& place) const {
  Scope inner(*import_, body, this, place);
  const auto is_weight = [&](const ValueInfo& input) {
    return inner.initializers_.contains(input.name);
  };
  if (arguments.size() > body.inputs.size() ||
      !std::ranges::all_of(slice(body.inputs, arguments.size()), is_weight)) {
    fail("the subgraph has {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(body.inputs[i].name, arguments[i]);
  return inner.run();
}

Values Scope::call_function(const FunctionProto& function, const NodeProto& node,
                            const Values& arguments, const NodePlace& place) const {
  std::map<std::string, Attribute> attributes = node.attributes;
  attributes.insert(function.defaults.begin(), function.defaults.end());
  const GraphProto body = bind_attributes(function.body, attributes);
  if (arguments.size() > body.inputs.size())
    fail("the function has {} inputs, but is given {}", body.inputs.size(), arguments.size());
  Scope inner(*import_, body, nullptr, place);
  for (size_t i = 0; i < body.inputs.size(); ++i)
    inner.define(body.inputs[i].name, i < arguments.size() ? arguments[i] : Value());
  return inner.run();
}

void Scope::define_outputs(const NodeProto& node, const Values& results) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) fail("output {} ('{}') is not supported", i, node.outputs[i]);
    define(node.outputs[i], results[i]);
  }
}

NodeView Scope::view_of(const NodeProto& node, const Values& inputs) {
  check_node_count(++import_->nodes_visited);
  import_->builder.set_origin(label(node), node.outputs.empty() ? node.op_type : node.outputs[0]);
  const auto tensor = [](const Value& input) {
    return input.kind == Value::Kind::Tensor ? input.tensor() : Buffer();
  };
  return {import_->builder, import_->model, node, map(inputs, tensor),
          place_.step(static_cast<uint64_t>(&node - graph_->nodes.data()))};
}

/// For an If whose arms give different ranks. Exporters squeeze an axis only if it is 1, and a
/// later node settles the rank, so this puts the later nodes into both arms and gives the graph's
/// outputs. If those differ too, it guesses the arm, defines its results and gives nothing.
std::optional<Values> Scope::translate_uneven_if(const NodeProto& node) {
  const Values inputs = {lookup(node.inputs.at(0))};
  try {
    NodeView view = view_of(node, inputs);
    return choose(view, [&](const GraphProto& arm, const NodePlace& place) {
      Scope rest = *this;
      rest.define_outputs(node, call(arm, {}, place));
      return rest.run(static_cast<size_t>(&node - graph_->nodes.data()) + 1);
    });
  } catch (const ArmsDiffer&) {
    NodeView view = view_of(node, inputs);
    define_outputs(node, choose_by_guess(view, [&](const GraphProto& arm, const NodePlace& place) {
                     return call(arm, {}, place);
                   }));
    return std::nullopt;
  }
}

Values Scope::translate(const NodeProto& node) {
  Values inputs = map(node.inputs, [&](const std::string& name) { return lookup(name); });
  NodeView view = view_of(node, inputs);
  const std::string name = full_name(node);
  if (name == "Identity" && inputs.size() == 1 && inputs[0].kind != Value::Kind::Tensor)
    return inputs;
  Values results;
  if (const auto plain = import_->operators.find(name); plain != import_->operators.end()) {
    for (const Value& input : inputs) {
      if (input.is_sequence() || input.is_map())
        fail("it takes tensors, but is given {}", input.description());
    }
    const bool are_strings = gives_strings(node, inputs);
    results = map(plain->second(view).values,
                  [&](const Buffer& result) { return Value::of_labels(result, are_strings); });
  } else if (structure_operators().contains(name)) {
    static const StructureTable encoders = encoder_operators();
    const bool is_encoder = encoders.contains(name);
    if (!is_encoder && std::ranges::any_of(inputs, &Value::is_map)) fail("it takes no maps");
    const bool are_strings = !is_encoder && gives_strings(node, inputs);
    results = structure_operators().at(name)(view, inputs, *this);
    for (Value& result : results) result.has_strings |= are_strings;
  } else {
    return call_function(*find_function(import_->model, node), node, inputs, view.place);
  }
  view.require_all_read();
  return results;
}

Values Scope::run(size_t first) {
  for (size_t at = first; at < graph_->nodes.size(); ++at) {
    report_progress("reading nodes", at, graph_->nodes.size());
    const NodeProto& node = graph_->nodes[at];
    const auto context = [&] {
      return fmt::format("node {} of opset {}", label(node), import_->model.opsets.at(node.domain));
    };
    try {
      try {
        define_outputs(node, translate(node));
      } catch (const ArmsDiffer&) {
        if (full_name(node) != "If") throw;
        if (std::optional<Values> outputs = translate_uneven_if(node)) return *outputs;
      }
    } catch (const NeedsInputValues&) {
      throw;
    } catch (const InternalError& error) {
      throw InternalError(context(), error);
    } catch (const Error& error) {
      fail("{}: {}", context(), error.what());
    }
  }
  return map(graph_->outputs, [&](const ValueInfo& output) { return lookup(output.name); });
}

}  // namespace tw::onnx

#include "import/onnx/check.h"

#include "import/onnx/node_order.h"
#include "import/onnx/scope.h"

namespace tw::onnx {
namespace {

class Survey {
 public:
  Survey(const ModelProto& model, const CustomOperators& custom, Findings& findings)
      : graph_(model.graph),
        operators_(operators_with(custom)),
        part_(model),
        import_{model, operators_},
        scope_(import_, graph_),
        findings_(findings) {}

  void run(const ModelProto& model, const PinnedShapes& shapes) {
    attempt([&] { require_known_opset(model); });
    declare_values(shapes);
    for (const std::string& missing : describe_unknown_operators(model, operators_))
      findings_.blockers.push_back("unknown operator: " + missing);
    for (const NodeProto& node : graph_.nodes) {
      if (std::ranges::any_of(names_read(node),
                              [&](const std::string& name) { return lost_.contains(name); })) {
        ++findings_.unchecked_nodes;
      } else if (translate(node)) {
        continue;
      }
      for (const std::string& name : node.outputs) stand_in(name);
    }
    for (const ValueInfo& output : graph_.outputs) {
      if (declared_.contains(output.name)) findings_.outputs.push_back(declared_[output.name]);
    }
  }

 private:
  bool attempt(const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const NeedsInputValues&) {
      return false;
    } catch (const Error& error) {
      push_unique(findings_.blockers, error.what());
      return false;
    }
  }

  std::vector<Buffer> declare(std::vector<ValueInfo> values, PinnedShapes shapes) {
    std::erase_if(shapes, [&](const auto& entry) {
      return std::ranges::count(values, entry.first, &ValueInfo::name) == 0;
    });
    part_.graph = {.inputs = std::move(values), .outputs = {{"any"}}};
    return declared_signature(part_, shapes).inputs;
  }

  /// Makes buffers for all that the file declares, together, so that they share their symbols.
  void declare_values(const PinnedShapes& shapes) {
    const std::vector<ValueInfo> inputs = required_inputs(import_.model);
    std::vector<ValueInfo> usable = filter(
        inputs, [&](const ValueInfo& input) { return attempt([&] { declare({input}, shapes); }); });
    // A value of a foreign type is reported by the node that makes it.
    const size_t real_blockers = findings_.blockers.size();
    for (const ValueInfo& value : concat(graph_.value_infos, graph_.outputs)) {
      if (value.shape && attempt([&] { declare({value}, {}); })) usable.push_back(value);
    }
    findings_.blockers.resize(real_blockers);
    for (const Buffer& value : declare(usable, shapes)) declared_.emplace(value->name, value);
    for (const ValueInfo& value : usable) {
      if (value.has_strings()) strings_.insert(value.name);
    }
    for (const ValueInfo& input : inputs) {
      if (declared_.contains(input.name)) findings_.inputs.push_back(declared_[input.name]);
      if (!input.shape && !shapes.contains(input.name)) declared_.erase(input.name);
      stand_in(input.name);
    }
  }

  void stand_in(const std::string& name) {
    if (name.empty()) return;
    const auto found = declared_.find(name);
    const auto define = [&] {
      const Buffer& value = found->second;
      scope_.define(name, Value::of_labels(import_.builder.input(name, value->type, value->shape),
                                           strings_.contains(name)));
    };
    if (found == declared_.end() || !attempt(define)) lost_.insert(name);
  }

  bool translate(const NodeProto& node) {
    part_.graph = {.nodes = {node}};
    for (const std::string& name : node.outputs) {
      if (!name.empty()) part_.graph.outputs.push_back({name});
    }
    return find_unknown_nodes(part_, operators_).empty() && attempt([&] {
             const Values results =
                 scope_.call(part_.graph, {},
                             NodePlace().step(static_cast<uint64_t>(&node - graph_.nodes.data())));
             for (size_t i = 0; i < results.size(); ++i)
               scope_.define(part_.graph.outputs[i].name, results[i]);
           });
  }

  const GraphProto& graph_;
  OperatorTable operators_;
  /// The model, with just the piece of its graph that is being looked at.
  ModelProto part_;
  Import import_;
  Scope scope_;
  Findings& findings_;
  std::map<std::string, Buffer> declared_;
  std::set<std::string> strings_;
  /// The values of which not even the shape is known.
  std::set<std::string> lost_;
};

}  // namespace

Findings check_model(const ModelProto& model, const PinnedShapes& shapes,
                     const CustomOperators& custom) {
  Findings findings;
  std::string first_failure;
  try {
    const Graph graph = import_model(model, shapes, {}, custom);
    return {graph.inputs, graph.outputs};
  } catch (const NeedsInputValues& need) {
    findings.deciding_inputs = need.inputs;
  } catch (const Error& error) {
    first_failure = error.what();
  }
  Survey(model, custom, findings).run(model, shapes);
  if (findings.blockers.empty() && !first_failure.empty()) findings.blockers = {first_failure};
  return findings;
}

}  // namespace tw::onnx

#pragma once

// The names of one graph or function, and the translation of its nodes in order.

#include "import/onnx/operator.h"
#include "import/onnx/value.h"

namespace tw::onnx {

/// What all scopes of one import share.
struct Import {
  const ModelProto& model;
  const OperatorTable& operators;
  GraphBuilder builder;
  /// The initializers decoded so far, by their place in the file.
  std::map<const char*, Buffer> initializers;
  int64_t nodes_visited = 0;
};

class Scope {
 public:
  /// Names that the graph does not define are looked up in `outer`.
  Scope(Import& import, const GraphProto& graph, const Scope* outer = nullptr,
        NodePlace place = {});

  void define(const std::string& name, Value value);
  /// Translates the nodes from `first` on, and returns the graph's outputs.
  Values run(size_t first = 0);
  /// Translates a graph that is an attribute of one of this scope's nodes.
  Values call(const GraphProto& body, const Values& arguments, const NodePlace& place) const;

 private:
  Value lookup(const std::string& name) const;
  NodeView view_of(const NodeProto& node, const Values& inputs);
  Values translate(const NodeProto& node);
  std::optional<Values> translate_uneven_if(const NodeProto& node);
  Values call_function(const FunctionProto& function, const NodeProto& node,
                       const Values& arguments, const NodePlace& place) const;
  void define_outputs(const NodeProto& node, const Values& results);

  Import* import_;
  const GraphProto* graph_;
  const Scope* outer_;
  NodePlace place_;
  std::map<std::string, const TensorProto*> initializers_;
  std::map<std::string, Value> values_;
};

/// Operators that have subgraphs, or take or give values other than tensors of numbers. The view
/// shows only the inputs that are tensors.
using StructureTranslator = std::function<Values(NodeView&, const Values& inputs, const Scope&)>;
using StructureTable = std::map<std::string, StructureTranslator>;
StructureTable control_operators();
StructureTable encoder_operators();
StructureTable flex_attention_operators();
StructureTable predictor_operators();
StructureTable sequence_operators();

using ArmTranslator = std::function<Values(const GraphProto&, const NodePlace&)>;
/// An If, whose results are whatever `arm` makes of the chosen subgraph. Throws ArmsDiffer.
Values choose(NodeView& node, const ArmTranslator& arm);
/// The same with a guess at the condition, so that the arms need have nothing in common.
Values choose_by_guess(NodeView& node, const ArmTranslator& arm);

/// One iteration of a loop. Returns the carried values, and then those that are stacked.
using LoopStep = std::function<Values(const Expr& index, const Values& carried, Expr& proceed)>;
/// Runs `step` at most `count` times, while `proceed` holds.
Values repeat(NodeView& node, const Expr& count, Expr proceed, Values carried,
              const LoopStep& step);

/// With "domain::" in front outside the default domain.
std::string full_name(const NodeProto& node);
std::string label(const NodeProto& node);
/// The nodes that neither `operators` nor a scope translates, in the graph, its subgraphs and the
/// functions that they call. Fails on a function that calls itself.
std::vector<const NodeProto*> find_unknown_nodes(const ModelProto& model,
                                                 const OperatorTable& operators);

}  // namespace tw::onnx

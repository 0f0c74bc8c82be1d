#pragma once

// The names of one graph or function, and the translation of its nodes in order.

#include "onnx/operator.h"

namespace tw::onnx {

/// Sequences exist only while the graph is built. An optional is its content, or else nothing.
struct Value {
  enum class Kind : std::uint8_t { Nothing, Tensor, Sequence };
  Kind kind = Kind::Nothing;
  std::vector<Buffer> tensors;

  static Value of(const Buffer& tensor) { return {Kind::Tensor, {tensor}}; }
  static Value sequence(std::vector<Buffer> items) { return {Kind::Sequence, std::move(items)}; }
  /// These fail on a value of another kind.
  const Buffer& tensor() const;
  const std::vector<Buffer>& items() const;
};
using Values = std::vector<Value>;

/// What all scopes of one import share.
struct Import {
  const Model& model;
  const OperatorTable& operators;
  GraphBuilder builder;
  /// The initializers decoded so far, by their place in the file.
  std::map<const char*, Buffer> initializers;
  int64_t nodes_visited = 0;
};

class Scope {
 public:
  /// Names that the graph does not define are looked up in `outer`.
  Scope(Import& import, const GraphProto& graph, const Scope* outer = nullptr);

  void define(const std::string& name, Value value);
  /// Translates the nodes from `first` on, and returns the graph's outputs.
  Values run(size_t first = 0);
  /// Translates a graph that is an attribute of one of this scope's nodes.
  Values call(const GraphProto& body, const Values& arguments) const;

 private:
  Value lookup(const std::string& name) const;
  Values translate(const NodeProto& node, bool with_rest);
  Values call_function(const FunctionProto& function, const NodeProto& node,
                       const Values& arguments) const;
  void define_outputs(const NodeProto& node, const Values& results);

  Import* import_;
  const GraphProto* graph_;
  const Scope* outer_;
  std::map<std::string, const TensorProto*> initializers_;
  std::map<std::string, Value> values_;
};

/// Operators that have subgraphs, or take or give values other than tensors. The view shows only
/// the inputs that are tensors.
using StructureTranslator = std::function<Values(NodeView&, const Values& inputs, const Scope&)>;
using StructureTable = std::map<std::string, StructureTranslator>;
StructureTable control_operators();
StructureTable flex_attention_operators();
StructureTable sequence_operators();

/// An If, whose results are whatever `arm` makes of the chosen subgraph.
Values choose(NodeView& node, const std::function<Values(const GraphProto&)>& arm);

/// With "domain::" in front outside the default domain.
std::string full_name(const NodeProto& node);
std::string label(const NodeProto& node);
/// The nodes that neither `operators` nor a scope translates, in the graph, its subgraphs and the
/// functions that they call. Fails on a function that calls itself.
std::vector<const NodeProto*> find_unknown_nodes(const Model& model,
                                                 const OperatorTable& operators);

}  // namespace tw::onnx

#pragma once

// One pass over a graph's stages in order, which may replace each and put new ones before it.

#include "graph/graph.h"

namespace tw {

class Sweep {
 public:
  /// Calls `visit` on each stage that is not constant, and then drops what is no longer needed.
  static Graph over(Graph graph, const std::function<void(Sweep&, const Stage&)>& visit);

  /// The stage that makes a value, as it is by now. Null if there is none.
  const Stage* producer(const Buffer& value) const;
  /// The stages that read the value when the sweep began. A null one is any other kind of reader.
  std::vector<const Stage*> readers(const Buffer& value) const;
  bool is_constant(const Buffer& value) const { return constants_.contains(value); }

  /// These put a stage before the one that is being visited.
  Buffer add(const Definition& definition);
  /// Like `model`, but with this term, whose type may be another.
  Buffer add_like(const Stage& model, const Expr& term);
  Buffer add_constant(const std::string& name, const Tensor& tensor);

  /// These replace the stage that is being visited: by one with another term, or by an element-wise
  /// one.
  void set_term(const Expr& term);
  void set_value(const Expr& value);

  /// The elements of a constant, which are worked out now if it is small. Null otherwise.
  const Tensor* elements(const Buffer& value);
  /// A table of `e` over these axes, if it is small and follows from constants.
  std::optional<Tensor> tabulate(const Expr& e, const std::vector<Axis>& axes);
  /// `e` as a number or as a load from a new constant, if `tabulate` can do that. Otherwise `e`.
  Expr settle(const Expr& e, const std::vector<Axis>& axes);

 private:
  explicit Sweep(Graph graph);
  void append(Node node);
  void replace(const Definition& definition);
  std::optional<Tensor> run(const Stmt& nest, const Buffer& result);

  Graph graph_;
  std::set<Buffer> constants_;
  std::vector<Node> old_nodes_;
  std::vector<std::optional<Stage>> old_stages_;
  std::map<Buffer, std::vector<size_t>> readers_;
  size_t current_ = 0;
  std::map<Buffer, Stage> producers_;
  /// Of the constant stages.
  std::map<Buffer, Stmt> nests_;
  std::map<Buffer, Tensor> worked_out_;
};

}  // namespace tw

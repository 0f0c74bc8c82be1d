#pragma once

// A model as loop-IR nests in order of execution. Its values are buffers, and each is written once.

#include <set>

#include "ir/stage.h"
#include "plan/plan.h"
#include "support/tensor.h"

namespace tw {

struct Node {
  /// The operators that it came from, for messages and profiles.
  std::vector<std::string> origins;
  /// A statement becomes one kernel. The others become steps of the plan as they are.
  std::variant<Stmt, ComputeSize, Check> work;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// Whether its loops are to be compiled as they are, without the rules.
  bool is_scheduled = false;

  /// Works out the inputs and outputs.
  static Node make(std::vector<std::string> origins, std::variant<Stmt, ComputeSize, Check> work);
  const Stmt* body() const { return std::get_if<Stmt>(&work); }
  /// The node as one stage that fills its output, if that is all it is.
  std::optional<Stage> stage() const;
};

struct Graph {
  /// These are dense and row-major, and their names are those that callers use.
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// The symbols whose values the caller passes, each in one of the inputs, which has no
  /// dimensions.
  std::map<Var, Buffer> scalars;
  std::map<Buffer, Tensor> constants;
  std::vector<Node> nodes;
};

/// For each value, the positions of the nodes that read it.
std::map<Buffer, std::vector<size_t>> find_readers(const Graph& graph);

/// For each node, whether it depends on constants alone and so can run once, ahead of any call.
std::vector<bool> find_constant_nodes(const Graph& graph);
/// The constants, and the outputs of those nodes.
std::set<Buffer> find_constant_values(const Graph& graph);

std::string to_text(const Graph& graph);

}  // namespace tw

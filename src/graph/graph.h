#pragma once

// A model as loop-IR nests in order of execution. Its values are buffers, and each is written once.

#include <set>

#include "ir/stage.h"
#include "plan/plan.h"
#include "support/tensor.h"

namespace tw {

struct Graph;

/// A loop's result that has one `part` per iteration along its first axis.
struct Stack {
  Buffer whole;
  Buffer part;
};

/// An `if` or a loop. Its bodies may read any earlier value, and the joins name their outputs.
struct Control {
  Flow flow;
  std::vector<Graph> bodies;
  /// The join that counts a loop's iterations, and their number if nothing can end it early, or 0.
  Var counter;
  Expr sure_count;
  std::vector<Stack> stacks;
};

struct Node {
  using Work = std::variant<Stmt, ComputeSize, Check, Control>;

  /// The operators that it came from, for messages and profiles.
  std::vector<std::string> origins;
  /// A statement becomes one kernel. The others become steps of the plan as they are.
  Work work;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// Whether its loops are to be compiled as they are, without the rules.
  bool is_scheduled = false;
  /// Whether it is an operator whose order matters, such as a sort. No pass looks inside, and it
  /// may be scalar without a warning.
  bool is_procedure = false;
  /// Whether its temporaries were values of the graph, so that none has a negative extent.
  bool is_fused = false;
  /// Only a procedure has one.
  std::optional<Edit> edit;
  /// For a procedure, perhaps: the same results from parallel loops, with more work in all.
  Stmt parallel_form;

  /// Works out the inputs and outputs.
  static Node make(std::vector<std::string> origins, Work work);
  const Stmt* body() const { return std::get_if<Stmt>(&work); }
  bool is_opaque() const { return is_scheduled || is_procedure; }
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
  /// In a body, the values that the graphs around it compute from constants alone.
  std::set<Buffer> outer_constants;
  std::vector<Node> nodes;
  /// Outputs that no caller gets, with the input that each replaces in the end. The passes settle
  /// them.
  std::map<Buffer, Buffer> overwrites;
  /// The values that lie in the memory of an output or an input.
  std::map<Buffer, Buffer> homes;
};

/// Applies `pass` to the bodies of the graph's own nodes, each of which is told its constants.
Graph map_bodies(Graph graph, const std::function<Graph(Graph)>& pass);
/// One graph with the nodes, constants and outputs of all. A node comes before its bodies' nodes.
Graph flatten_bodies(const Graph& graph);

/// For each value, the positions of the nodes that read it.
std::map<Buffer, std::vector<size_t>> find_readers(const Graph& graph);

/// For each node, whether it depends on constants alone and so can run once, ahead of any call.
std::vector<bool> find_constant_nodes(const Graph& graph);
/// The constants, and the outputs of those nodes.
std::set<Buffer> find_constant_values(const Graph& graph);

std::string to_text(const Graph& graph);

}  // namespace tw

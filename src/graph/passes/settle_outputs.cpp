// Three steps after fusion, for graphs that keep many of their values, as training does. For an
// optimiser's step, fusion leaves:
//
//   v1 = 0.9 v + g      p1 = p - 0.1 v1      new_v = v1      new_p = p1
//
// 1. A kernel that only copies a value to an output goes, and the value gets that memory.
// 2. Flat maps that share an array become one kernel with several results.
// 3. A result that is to overwrite an input does so at once, unless the old content is still
// needed.
//
// So one loop reads p, v and g, and writes p and v.

#include <ranges>

#include "arith/analyzer.h"
#include "graph/passes/flat_maps.h"
#include "graph/passes/passes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Whether the kernel is views that leave each element of its one input at the same offset.
bool only_renames(const Node& node) {
  if (node.body() == nullptr || node.inputs.size() != 1 || node.outputs.size() != 1) return false;
  const Buffer& output = node.outputs[0];
  const std::vector<Axis> axes = make_axes(output->shape, AxisKind::Spatial, "i");
  Analyzer domain;
  domain.bind(axes);
  Expr element = output[axis_vars(axes)];
  const std::vector<Stmt> nests = as_seq(*node.body()).stmts;
  for (const Stmt& nest : std::views::reverse(nests)) {
    const std::optional<Stage> stage = Node::make({}, nest).stage();
    if (!stage || stage->value.op() != Op::Load || stage->buffer != element->buffer) return false;
    element = domain.simplify(stage->value_at(element->args));
    if (element.op() != Op::Load) return false;
  }
  const Buffer& input = node.inputs[0];
  const auto is_known_by_then = [&](const Var& size) { return uses(input->shape, size); };
  return std::ranges::all_of(output->shape,
                             [&](const Expr& extent) {
                               return std::ranges::all_of(vars_in(extent), is_known_by_then);
                             }) &&
         domain.prove_equal(input.size(), output.size()) &&
         domain.prove_equal(input.offset(element->args), output.offset(axis_vars(axes)));
}

void house_values(Graph& graph) {
  const std::set<Buffer> constants = find_constant_values(graph);
  std::set<Buffer> movable;
  for (const Node& node : graph.nodes) {
    const bool is_plain_kernel = node.body() != nullptr && !node.edit;
    if (is_plain_kernel) movable.insert(node.outputs.begin(), node.outputs.end());
    for (const Buffer& input : is_plain_kernel ? std::vector<Buffer>() : node.inputs)
      movable.erase(input);
  }
  std::erase_if(movable, [&](const Buffer& value) {
    return constants.contains(value) || contains(graph.outputs, value) ||
           contains(graph.inputs, value);
  });
  std::erase_if(graph.nodes, [&](const Node& node) {
    const bool is_spare = node.outputs.size() == 1 && contains(graph.outputs, node.outputs[0]) &&
                          only_renames(node) && movable.erase(node.inputs[0]) == 1;
    if (is_spare) graph.homes[node.inputs[0]] = node.outputs[0];
    return is_spare;
  });
}

/// A group of flat maps runs where its last member did.
class MapJoiner {
 public:
  MapJoiner(Graph& graph, bool may_join) : graph_(graph), readers_(find_readers(graph)) {
    const std::vector<bool> is_constant = find_constant_nodes(graph);
    for (size_t at = 0; at < graph.nodes.size(); ++at) {
      turns_.push_back(at);
      const std::optional<FlatMap> flat =
          is_constant[at] || !may_join ? std::nullopt : FlatMap::match(graph.nodes[at]);
      // What it reads must be there by now, so those groups stay where they are, or join it.
      std::vector<size_t> needed;
      for (const Buffer& input : graph.nodes[at].inputs) {
        if (writers_.contains(input)) push_unique(needed, turns_[writers_.at(input)]);
      }
      if (flat) add_map(at, *flat);
      for (const size_t turn : needed) open_.erase(turn);
      for (const Buffer& output : graph.nodes[at].outputs) writers_[output] = at;
    }
  }

  void finish() {
    std::map<Buffer, Buffer> overwritten = take_free_inputs();
    std::vector<Node> nodes;
    for (size_t at = 0; at < graph_.nodes.size(); ++at) {
      if (turns_[at] != at) continue;
      std::map<Buffer, Buffer> destinations;
      bool is_changed = false;
      for (const size_t member :
           groups_.contains(at) ? groups_.at(at).members : std::vector<size_t>()) {
        const Buffer& result = graph_.nodes[member].outputs[0];
        is_changed |= member != at || overwritten.contains(result);
        if (overwritten.contains(result) || is_needed_outside(result, at))
          destinations[result] = overwritten.contains(result) ? overwritten.at(result) : result;
      }
      nodes.push_back(is_changed ? groups_.at(at).flat.to_node(destinations) : graph_.nodes[at]);
    }
    graph_.nodes = std::move(nodes);
  }

 private:
  struct MapGroup {
    FlatMap flat;
    std::vector<size_t> members;
  };

  void add_map(size_t at, FlatMap flat) {
    MapGroup group{std::move(flat), {at}};
    for (const size_t earlier : std::vector(open_.rbegin(), open_.rend())) {
      MapGroup& other = groups_.at(earlier);
      if (!other.flat.can_take(group.flat)) continue;
      other.flat.append(group.flat);
      group = {other.flat, concat(other.members, group.members)};
      groups_.erase(earlier);
      open_.erase(earlier);
    }
    for (const size_t member : group.members) turns_[member] = at;
    groups_.emplace(at, std::move(group));
    open_.insert(at);
  }

  bool is_needed_outside(const Buffer& result, size_t turn) {
    return contains(graph_.outputs, result) || graph_.homes.contains(result) ||
           std::ranges::any_of(readers_[result],
                               [&](size_t reader) { return turns_[reader] != turn; });
  }

  /// For each value that can go straight into the input that it is to overwrite, that input.
  std::map<Buffer, Buffer> take_free_inputs() {
    std::map<Buffer, Buffer> values;
    for (const auto& [value, output] : graph_.homes) values[output] = value;
    std::map<Buffer, Buffer> taken;
    std::erase_if(graph_.overwrites, [&](const auto& entry) {
      const auto& [output, input] = entry;
      const Buffer value = values.contains(output) ? values.at(output) : output;
      const size_t turn = turns_[writers_.at(value)];
      if (!groups_.contains(turn) || groups_.at(turn).flat.reads_a_number_of(input) ||
          std::ranges::any_of(readers_[input],
                              [&](size_t reader) { return turns_[reader] > turn; }))
        return false;
      graph_.homes[value] = taken[value] = input;
      std::erase(graph_.outputs, output);
      return true;
    });
    return taken;
  }

  Graph& graph_;
  std::map<Buffer, std::vector<size_t>> readers_;
  std::map<Buffer, size_t> writers_;
  /// For each node, the position at which it runs.
  std::vector<size_t> turns_;
  /// By their turns.
  std::map<size_t, MapGroup> groups_;
  /// The groups whose results nothing has read yet, so that they can still run later.
  std::set<size_t> open_;
};

}  // namespace

Graph settle_outputs(Graph graph, const Target& target) {
  house_values(graph);
  if (graph.outputs.size() > 1 || !graph.overwrites.empty())
    MapJoiner(graph, target.gpu == nullptr).finish();
  for (const auto& [output, input] : std::exchange(graph.overwrites, {})) {
    const Definition copy =
        define(input->name, input->shape, [&](const Exprs& at) { return output[at]; });
    graph.nodes.push_back(Node::make({}, redirect(copy.nest, copy.buffer, input)));
    std::erase(graph.outputs, output);
  }
  return graph;
}

}  // namespace tw

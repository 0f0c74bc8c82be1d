#include "graph/passes/passes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

constexpr size_t kMaxMembers = 48;
/// A padding or a concatenation is repeated in at most this many kernels.
constexpr size_t kMaxCopies = 2;

enum class Kind : std::uint8_t {
  /// Anything that is not one stage.
  Opaque,
  /// Reads one element, or is a constant.
  View,
  /// Chooses between such elements by index.
  Copy,
  Elementwise,
  /// A reduction that reads each input element once.
  Reduction,
  /// A reduction that reads elements many times: a contraction or a sliding window.
  Heavy,
};

Kind kind_of(const std::optional<Stage>& stage) {
  if (!stage) return Kind::Opaque;
  if (!stage->reduction) {
    if (stage->value.op() == Op::Load || stage->value.op() == Op::Const) return Kind::View;
    return only_moves_data(stage->value) ? Kind::Copy : Kind::Elementwise;
  }
  const auto slides = [&](const Expr& index) {
    return uses_any(index, axis_vars(stage->spatial)) && uses_any(index, axis_vars(stage->reduce));
  };
  const auto is_window = [&](const Expr& load) { return std::ranges::any_of(load->args, slides); };
  return is_product_sum(*stage) || std::ranges::any_of(loads_in(stage->term()), is_window)
             ? Kind::Heavy
             : Kind::Reduction;
}

struct Group {
  /// Positions of nodes, the root first.
  std::vector<size_t> members;
  /// The members whose elements pair one to one with the root's.
  std::vector<size_t> epilogue;
  bool has_reduction_in_epilogue = false;
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        stages_(map(graph.nodes, [](const Node& node) { return node.stage(); })),
        kinds_(map(stages_, kind_of)),
        is_constant_(find_constant_nodes(graph)),
        readers_(find_readers(graph)),
        outputs_(graph.outputs.begin(), graph.outputs.end()),
        groups_of_(graph.nodes.size()) {
    find_epilogues();
    for (size_t node = graph.nodes.size(); node-- > 0;) assign(node);
  }

  std::vector<Node> fused_nodes() const {
    std::vector<Node> nodes = map(groups_, [&](const Group& group) { return merge(group); });
    std::ranges::reverse(nodes);
    return nodes;
  }

 private:
  const std::vector<size_t>& readers_of(size_t node) {
    return readers_[graph_.nodes[node].outputs[0]];
  }

  /// Whether `reader` takes each element of the node's value for just the matching one of its own.
  bool is_pointwise(size_t node, size_t reader) const {
    const std::optional<Stage>& stage = stages_[reader];
    if (!stage || stage->reduction) return false;
    const Exprs loads = loads_of(stage->value, graph_.nodes[node].outputs[0]);
    return loads.size() == 1 && stage->pairs_with(loads[0]);
  }

  /// Marks the nodes that can run on a heavy reduction's results before they are stored.
  void find_epilogues() {
    can_follow_heavy_.resize(kinds_.size());
    for (size_t node = 0; node < kinds_.size(); ++node) {
      if (kinds_[node] != Kind::Heavy && !can_follow_heavy_[node]) continue;
      const std::vector<size_t>& readers = readers_of(node);
      if (!std::ranges::all_of(readers, [&](size_t reader) { return is_pointwise(node, reader); }))
        continue;
      for (const size_t reader : readers) can_follow_heavy_[reader] = true;
    }
  }

  bool extends_epilogue(size_t node, const Group& group) {
    return std::ranges::all_of(readers_of(node), [&](size_t reader) {
      return !contains(group.members, reader) ||
             (contains(group.epilogue, reader) && is_pointwise(node, reader));
    });
  }

  bool can_join(size_t node, const Group& group, size_t group_count) {
    const Node& root = graph_.nodes[group.members[0]];
    if (root.body() == nullptr || root.is_scheduled || group.members.size() >= kMaxMembers)
      return false;
    if (kinds_[node] == Kind::View) return true;
    if (is_constant_[node] != is_constant_[group.members[0]] ||
        kinds_[group.members[0]] == Kind::Opaque)
      return false;
    if (group_count > (kinds_[node] == Kind::Copy ? kMaxCopies : 1)) return false;
    const bool in_epilogue = extends_epilogue(node, group);
    if (kinds_[node] == Kind::Heavy) return in_epilogue && !group.has_reduction_in_epilogue;
    return in_epilogue || !can_follow_heavy_[node];
  }

  void assign(size_t node) {
    std::vector<size_t> wanted_in;
    if (kinds_[node] != Kind::Opaque && !outputs_.contains(graph_.nodes[node].outputs[0])) {
      for (const size_t reader : readers_of(node)) {
        for (const size_t group : groups_of_[reader]) push_unique(wanted_in, group);
      }
    }
    const auto fits = [&](size_t group) {
      return can_join(node, groups_[group], wanted_in.size());
    };
    if (wanted_in.empty() || !std::ranges::all_of(wanted_in, fits)) {
      groups_of_[node] = {groups_.size()};
      groups_.push_back({{node}, {node}, kinds_[node] >= Kind::Reduction});
      return;
    }
    groups_of_[node] = wanted_in;
    for (const size_t index : wanted_in) {
      Group& group = groups_[index];
      if (extends_epilogue(node, group)) {
        group.epilogue.push_back(node);
        group.has_reduction_in_epilogue |= kinds_[node] >= Kind::Reduction;
      }
      group.members.push_back(node);
    }
  }

  Node merge(const Group& group) const {
    if (group.members.size() == 1) return graph_.nodes[group.members[0]];
    Seq body;
    std::vector<std::string> origins;
    for (size_t i = group.members.size(); i-- > 0;) {
      const Node& member = graph_.nodes[group.members[i]];
      body.stmts.push_back(*member.body());
      if (i > 0) body.buffers.push_back(member.outputs[0]);
      for (const std::string& origin : member.origins) push_unique(origins, origin);
    }
    return Node::make(std::move(origins), make_stmt(std::move(body)));
  }

  const Graph& graph_;
  std::vector<std::optional<Stage>> stages_;
  std::vector<Kind> kinds_;
  std::vector<bool> is_constant_;
  std::map<Buffer, std::vector<size_t>> readers_;
  std::set<Buffer> outputs_;
  std::vector<bool> can_follow_heavy_;
  std::vector<Group> groups_;
  std::vector<std::vector<size_t>> groups_of_;
};

}  // namespace

Graph fuse_nodes(Graph graph) {
  graph.nodes = Fuser(graph).fused_nodes();
  return graph;
}

}  // namespace tw

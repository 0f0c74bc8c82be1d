// Operator fusion: groups the graph's stages into kernels. What stays inside a kernel need not be
// written to memory. Take a residual block on a channels-last input:
//
//   stage                      kind          kernel 1   kernel 2
//   image = transpose(x)       View             *          *
//   p = pad(image)             Copy             *
//   c = conv3x3(p, w)          Contraction      *
//   s = c + b                  Elementwise      *
//   r = relu(s)                Elementwise     root
//   d = conv1x1(r, v)          Contraction                 *
//   y = d + image              Elementwise                root
//
// It becomes `r = kernel(x, w, b)` and `y = kernel(x, r, v)`. Stages are visited from the outputs
// back, so all the consumers of a stage have their kernels by the time that it is placed:
//
// 1. `y` is an output, so it is the root of a kernel.
// 2. `d` joins it: `y` reads it element for element, and so can be its epilogue.
// 3. `r` does not. It can be the epilogue of `c`, where it is free, while `d` reads each of its
//    elements many times. It is the root of another kernel, which `s` and `c` join as `d` did.
// 4. `p` follows no contraction, so it joins its consumer as a prologue.
// 5. `image` is only a change of indices, so it is repeated in each kernel that reads it. A copy is
//    repeated in two at most, and so is a step or two of arithmetic on one of the graph's inputs.
//
// Two heavy stages (see node_kinds.h) share a kernel only where the rules can run them strip by
// strip: in attention, in Winograd's form, and where a large image is next to a depthwise
// convolution or a pool. rules/cpu/strips.cpp has an example.
//
// Any such grouping is legal. A stage is a pure function of its inputs, so repeating it changes
// nothing. It joins either all the kernels that read it or none, so only a root is ever read from
// outside its kernel. Kernels run in the order of their roots, and every root that a kernel reads
// comes before its own, so there is no cycle. And a kernel is just its stages one after another:
// it is the rules that merge their loops, through checked primitives.

#include "arith/estimate.h"
#include "graph/passes/node_kinds.h"
#include "graph/passes/passes.h"
#include "ir/usage.h"

namespace tw {
namespace {

using enum NodeKind;

constexpr size_t kMaxMembers = 48;
constexpr size_t kMaxHeavyMembers = 3;
/// A padding or a concatenation is repeated in at most this many kernels.
constexpr size_t kMaxCopies = 2;
/// An image of this size does not stay in cache between two kernels.
constexpr int64_t kLargeImageBytes = 1 << 20;

/// The nodes of one kernel, by their positions. It grows from its root towards the inputs.
struct Group {
  std::vector<size_t> members;
  /// The members whose elements pair one to one with those of the first of them.
  std::vector<size_t> epilogue;
  bool has_reduction_in_epilogue = false;
  /// The contractions, windows and assemblies, latest first.
  std::vector<size_t> heavy;
  /// The inputs of its concatenations.
  size_t parts = 0;
};

class Fuser {
 public:
  /// The `strays` are not held back as epilogues, and the `roots` join no reader.
  Fuser(const Graph& graph, const std::set<size_t>& strays, std::set<size_t> roots)
      : graph_(graph),
        roots_(std::move(roots)),
        stages_(map(graph.nodes, [](const Node& node) { return node.stage(); })),
        kinds_(classify_nodes(stages_)),
        is_constant_(find_constant_nodes(graph)),
        constants_(find_constant_values(graph)),
        readers_(find_readers(graph)),
        outputs_(graph.outputs.begin(), graph.outputs.end()),
        given_(graph.inputs.begin(), graph.inputs.end()),
        groups_of_(graph.nodes.size()) {
    for (size_t node = 0; node < kinds_.size(); ++node) {
      const std::vector<Buffer>& inputs = graph.nodes[node].inputs;
      if (kinds_[node] == View && inputs.size() == 1 && given_.contains(inputs[0]))
        given_.insert(value_of(node));
    }
    find_epilogues(strays);
    for (size_t node = graph.nodes.size(); node-- > 0;) assign(node);
  }

  std::vector<Node> fused_nodes() const {
    std::vector<Node> nodes = map(groups_, [&](const Group& group) { return merge(group); });
    std::ranges::reverse(nodes);
    return nodes;
  }

  /// The nodes that were kept from their readers for the sake of a heavy node, and did not get to
  /// join that one either. Each such kernel is a pass over memory for nothing.
  std::set<size_t> find_strays() const {
    std::set<size_t> strays;
    for (const Group& group : groups_) {
      for (const size_t member : group.heavy.empty() ? group.members : std::vector<size_t>()) {
        if (heavy_source_.contains(member)) strays.insert(member);
      }
    }
    return strays;
  }

  /// The nodes that narrow a heavy node's result, but only after it has been through memory. Of two
  /// convolutions that are added, one should store bytes and not its sums.
  std::set<size_t> find_late_narrowings() {
    std::set<size_t> late;
    for (const Group& group : groups_) {
      const size_t root = group.members[0];
      if (group.heavy.empty() || !heavy_source_.contains(root)) continue;
      for (size_t node = root; readers_of(node).size() == 1;) {
        const size_t reader = readers_of(node)[0];
        if (!is_pointwise(node, reader) || !heavy_source_.contains(reader) ||
            heavy_source_.at(reader) != heavy_source_.at(root))
          break;
        if (value_of(reader)->type.bits < value_of(root)->type.bits) {
          late.insert(reader);
          break;
        }
        node = reader;
      }
    }
    return late;
  }

 private:
  const Buffer& value_of(size_t node) const { return graph_.nodes[node].outputs[0]; }
  const std::vector<size_t>& readers_of(size_t node) { return readers_[value_of(node)]; }

  /// Whether `reader` takes each element of the node's value for just the matching one of its own.
  bool is_pointwise(size_t node, size_t reader) const {
    const std::optional<Stage>& stage = stages_[reader];
    if (!stage || stage->reduction) return false;
    const Exprs loads = loads_of(stage->value, value_of(node));
    return loads.size() == 1 && stage->pairs_with(loads[0]);
  }

  /// Follows each heavy node's result for as long as all its readers are element-wise.
  void find_epilogues(const std::set<size_t>& strays) {
    for (size_t node = 0; node < kinds_.size(); ++node) {
      if (is_heavy(kinds_[node])) heavy_source_[node] = node;
      if (!heavy_source_.contains(node)) continue;
      const std::vector<size_t>& readers = readers_of(node);
      if (!std::ranges::all_of(readers, [&](size_t reader) { return is_pointwise(node, reader); }))
        continue;
      for (const size_t reader : readers) {
        if (!strays.contains(reader)) heavy_source_[reader] = heavy_source_[node];
      }
    }
  }

  bool extends_epilogue(size_t node, const Group& group) {
    return std::ranges::all_of(readers_of(node), [&](size_t reader) {
      return !contains(group.members, reader) ||
             (contains(group.epilogue, reader) && is_pointwise(node, reader));
    });
  }

  bool has_reader_of_kind(size_t node, NodeKind kind) {
    return std::ranges::any_of(readers_of(node),
                               [&](size_t reader) { return kinds_[reader] == kind; });
  }

  bool has_weights(size_t node) const {
    return std::ranges::any_of(graph_.nodes[node].inputs,
                               [&](const Buffer& input) { return constants_.contains(input); });
  }

  bool has_transform(const Group& group) const {
    return std::ranges::any_of(group.members,
                               [&](size_t member) { return kinds_[member] == Transform; });
  }

  /// Whether a heavy node's result is better made strip by strip, inside the kernel that reads it.
  bool runs_in_strips(size_t node, const Group& group) {
    if (group.heavy.empty() || group.heavy.size() >= kMaxHeavyMembers) return false;
    const size_t producer = heavy_source_.at(node);
    const size_t consumer = group.heavy.back();
    if (kinds_[producer] == Assembly) return false;
    if (kinds_[consumer] == Assembly) return has_reader_of_kind(node, Transform);
    // Attention: scores that are normalised row by row and then multiplied again.
    if (has_reader_of_kind(node, Reduction))
      return kinds_[consumer] == Contraction && !has_weights(producer) && !has_weights(consumer);
    const Buffer& value = value_of(node);
    const bool is_large =
        estimate(product(slice(value->shape, 1))) * value->type.bytes() >= kLargeImageBytes;
    return is_large && !has_transform(group) &&
           (kinds_[producer] == Window || kinds_[consumer] == Window);
  }

  /// Whether its readers would load no more than they do of its result, as with `x - mean`.
  bool is_cheaper_to_repeat(size_t node) const {
    if (kinds_[node] != Elementwise || arithmetic_in(stages_[node]->value) > 2) return false;
    const std::vector<Buffer> large = filter(graph_.nodes[node].inputs, [&](const Buffer& input) {
      return estimate(input.size()) * 8 > estimate(value_of(node).size());
    });
    return large.size() == 1 && given_.contains(large[0]) && large[0]->type == value_of(node)->type;
  }

  bool can_join(size_t node, const Group& group, size_t group_count) {
    const Node& root = graph_.nodes[group.members[0]];
    if (root.body() == nullptr || root.is_opaque() || group.members.size() >= kMaxMembers)
      return false;
    if (kinds_[node] == View) return true;
    // A concatenation needs room for its parts, each of which would be a kernel otherwise.
    if (group.parts + graph_.nodes[node].inputs.size() > kMaxMembers && kinds_[node] == Copy)
      return false;
    if (is_constant_[node] != is_constant_[group.members[0]] || kinds_[group.members[0]] == Opaque)
      return false;
    if (group_count > (kinds_[node] == Copy || is_cheaper_to_repeat(node) ? kMaxCopies : 1))
      return false;
    // A transform would choose between the parts of a concatenation in each of its many loads.
    if (kinds_[node] == Copy && graph_.nodes[node].inputs.size() > 1 && has_transform(group))
      return false;
    if (!heavy_source_.contains(node)) return true;
    if (!extends_epilogue(node, group)) return runs_in_strips(node, group);
    return !is_heavy(kinds_[node]) || !group.has_reduction_in_epilogue;
  }

  void add(size_t node, Group& group) {
    const bool starts_epilogue =
        group.members.empty() ||
        (heavy_source_.contains(node) && kinds_[node] != View && !extends_epilogue(node, group));
    if (starts_epilogue) {
      group.epilogue.clear();
      group.has_reduction_in_epilogue = false;
    }
    if (starts_epilogue || extends_epilogue(node, group)) {
      group.epilogue.push_back(node);
      group.has_reduction_in_epilogue |= kinds_[node] >= Reduction;
    }
    if (is_heavy(kinds_[node])) group.heavy.push_back(node);
    if (kinds_[node] == Copy) group.parts += graph_.nodes[node].inputs.size();
    group.members.push_back(node);
  }

  /// The node joins every kernel that reads it, or else none, and is the root of a new one.
  void assign(size_t node) {
    std::vector<size_t> wanted_in;
    if (kinds_[node] != Opaque && !roots_.contains(node) && !outputs_.contains(value_of(node))) {
      for (const size_t reader : readers_of(node)) {
        for (const size_t group : groups_of_[reader]) push_unique(wanted_in, group);
      }
    }
    const auto fits = [&](size_t group) {
      return can_join(node, groups_[group], wanted_in.size());
    };
    if (wanted_in.empty() || !std::ranges::all_of(wanted_in, fits)) {
      wanted_in = {groups_.size()};
      groups_.emplace_back();
    }
    for (const size_t group : wanted_in) add(node, groups_[group]);
    groups_of_[node] = std::move(wanted_in);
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
    Node kernel = Node::make(std::move(origins), make_stmt(std::move(body)));
    kernel.is_fused = true;
    return kernel;
  }

  const Graph& graph_;
  std::set<size_t> roots_;
  std::vector<std::optional<Stage>> stages_;
  std::vector<NodeKind> kinds_;
  std::vector<bool> is_constant_;
  std::set<Buffer> constants_;
  std::map<Buffer, std::vector<size_t>> readers_;
  std::set<Buffer> outputs_;
  /// The inputs, and views of them.
  std::set<Buffer> given_;
  /// For a heavy node itself, and for each node that can run on its results before they are stored.
  std::map<size_t, size_t> heavy_source_;
  std::vector<Group> groups_;
  std::vector<std::vector<size_t>> groups_of_;
};

}  // namespace

Graph fuse_nodes(Graph graph) {
  Fuser first(graph, {}, {});
  const std::set<size_t> strays = first.find_strays();
  const std::set<size_t> late = first.find_late_narrowings();
  graph.nodes = strays.empty() && late.empty() ? first.fused_nodes()
                                               : Fuser(graph, strays, late).fused_nodes();
  return graph;
}

}  // namespace tw

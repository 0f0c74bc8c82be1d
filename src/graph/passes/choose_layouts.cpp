// Each value gets the innermost dimension that suits the stage that writes it. A reader that would
// then stride through it again and again gets a copy in the layout that it wants:
//
//   x[n, c, h, w]       an input, which keeps its layout
//   p[n, c, h, w]       its padding, which inherits that
//   q[n, h, w, c]       the copy. The rules merge it with the padding, so it is no extra pass
//   y[n, h, w, o]       a convolution, whose vectors run along the channels that its weights make

#include <ranges>

#include "arith/analyzer.h"
#include "arith/estimate.h"
#include "graph/passes/passes.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// A shorter run fills too little of a vector or a cache line to be worth a copy.
constexpr int64_t kShortestUsefulRun = 8;
/// A copy costs about as much as this many multiply-adds for each element.
constexpr int64_t kReadsWorthACopy = 128;

Exprs move_to_end(Exprs items, size_t position) {
  const auto moved = items.begin() + static_cast<std::ptrdiff_t>(position);
  std::rotate(moved, moved + 1, items.end());
  return items;
}

/// The output channels of a contraction: the last dimension that its weights vary along, preferring
/// one that the other operand does not.
std::optional<size_t> weights_dimension(const Stage& stage, const std::set<Buffer>& constants) {
  const auto is_constant = [&](const Expr& operand) {
    return std::ranges::all_of(loads_in(operand),
                               [&](const Expr& load) { return constants.contains(load->buffer); });
  };
  const Exprs& operands = stage.term()->args;
  const size_t side = is_constant(operands[0]) && !is_constant(operands[1]) ? 0 : 1;
  for (const bool exclusive : {true, false}) {
    for (size_t dim = stage.indices.size(); dim-- > 0;) {
      const Var& axis = stage.indices[dim];
      if (uses(operands[side], axis) && !(exclusive && uses(operands[1 - side], axis))) return dim;
    }
  }
  return std::nullopt;
}

/// The last index of a dimension that has more than one element.
Expr innermost_index(const Expr& load) {
  for (size_t dim = load->args.size(); dim-- > 0;) {
    if (load->buffer->shape[dim].as_int() != 1) return load.arg(dim);
  }
  return 0;
}

/// Whether the index moves by single steps as the axis does, perhaps slowly or wrapping around.
bool steps_with(const Expr& index, const Var& axis) {
  const Polynomial sum = Analyzer().keeping_unit_loops().normalize(index);
  if (const std::optional<Polynomial> stride = stride_along(sum, axis)) return *stride == 1;
  return std::ranges::any_of(sum.terms(), [&](const Term& term) {
    const Expr& atom = term.atoms[0];
    return term.coefficient == 1 && term.atoms.size() == 1 &&
           (atom.op() == Op::FloorMod || atom.op() == Op::FloorDiv) &&
           stride_along(Polynomial::of(atom.arg(0)), axis) == 1 &&
           (atom.op() == Op::FloorMod || estimate(atom.arg(1)) < kShortestUsefulRun);
  });
}

/// The dimension along which the stage reads a full-sized input contiguously. An input that has
/// been moved wins over one that has not, since a contraction chose that.
std::optional<size_t> inherited_dimension(const Stage& stage, const std::set<Buffer>& constants) {
  for (const Expr& load : loads_in(stage.term())) {
    const auto follows = [&](const Axis& axis) {
      return axis.domain.extent.as_int() == 1 || uses(load, axis.var);
    };
    if (load->args.empty() || constants.contains(load->buffer) ||
        !std::ranges::all_of(stage.spatial, follows))
      continue;
    for (size_t dim = 0; dim + 1 < stage.indices.size(); ++dim) {
      if (steps_with(load->args.back(), stage.indices[dim])) return dim;
    }
  }
  return std::nullopt;
}

bool is_looked_up(const Expr& load) { return !std::ranges::all_of(load->args, is_index); }

/// For a reduction that slides over an image, or samples it at places which it looks up: the last
/// dimension of its result that indexes the image plainly, and is long enough for vectors.
std::optional<size_t> channel_dimension(const Stage& stage) {
  for (const Expr& load : stage.reduction ? loads_in(stage.term()) : Exprs()) {
    if (!is_looked_up(load) && !stage.has_sliding_window()) continue;
    for (size_t dim = stage.indices.size(); dim-- > 0;) {
      if (contains(load->args, stage.indices[dim]) &&
          stage.buffer->shape[dim].as_int() >= kShortestUsefulRun)
        return dim;
    }
  }
  return std::nullopt;
}

/// The dimension of `load` that the stage needs innermost, if it reads each element many times or
/// looks them up: that of its vectors, or else the last of the terms that it sums.
std::optional<size_t> wanted_dimension(const Stage& stage, const Expr& load) {
  if (stage.indices.empty()) return std::nullopt;
  Var axis = stage.indices.back();
  const int64_t reads = estimate(product(axis_extents(concat(stage.spatial, stage.reduce)))) /
                        std::max<int64_t>(estimate(load->buffer.size()), 1);
  const bool indexes_plainly = contains(load->args, axis);
  // A sum that runs across memory's order in several axes would be neither in lanes nor in columns.
  const bool is_tangled =
      !is_product_sum(stage) && contains(axis_vars(stage.reduce), innermost_index(load));
  if (is_tangled || (!indexes_plainly && is_product_sum(stage) && !stage.reduce.empty() &&
                     reads >= kReadsWorthACopy)) {
    axis = stage.reduce.back().var;
  } else if (!stage.has_sliding_window() && table_axes(stage).empty() &&
             !(is_looked_up(load) && indexes_plainly && (stage.reduction || reads > 1))) {
    return std::nullopt;
  }
  if (uses(innermost_index(load), axis)) return std::nullopt;
  for (size_t dim = 0; dim < load->args.size(); ++dim) {
    if (uses(load.arg(dim), axis) && estimate(load->buffer->shape[dim]) >= kShortestUsefulRun)
      return dim;
  }
  return std::nullopt;
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& graph)
      : constants_(find_constant_values(graph)),
        fixed_(graph.outputs.begin(), graph.outputs.end()) {
    for (const Node& node : graph.nodes) {
      if (node.body() == nullptr || node.is_opaque())
        fixed_.insert(node.inputs.begin(), node.inputs.end());
    }
    find_bound_values(graph);
    for (const Node& node : graph.nodes) add(node);
  }

  std::vector<Node> nodes;

 private:
  /// A value, and the dimension of the old one that it has innermost.
  struct Move {
    Buffer buffer;
    size_t dim;
  };

  static void apply(Node& node, const Buffer& value, const Move& move) {
    const auto reorder = [&](const Exprs& indices) { return move_to_end(indices, move.dim); };
    node = Node::make(node.origins, redirect(*node.body(), value, move.buffer, reorder));
  }

  /// Adds to `fixed_` each stage that looks its elements up, as an enlarged image does, if it is
  /// on its way to a fixed value. Its operand is the cheaper one to turn.
  void find_bound_values(const Graph& graph) {
    const std::map<Buffer, std::vector<size_t>> readers = find_readers(graph);
    std::set<Buffer> bound = fixed_;
    for (const Node& node : std::views::reverse(graph.nodes)) {
      const std::optional<Stage> stage = node.stage();
      if (!stage || stage->reduction || !readers.contains(stage->buffer)) continue;
      const auto passes_it_on = [&](size_t at) {
        const std::optional<Stage> reader = graph.nodes[at].stage();
        return reader && !reader->reduction && bound.contains(reader->buffer) &&
               std::ranges::all_of(loads_of(reader->value, stage->buffer),
                                   [&](const Expr& load) { return load->args == reader->indices; });
      };
      if (!std::ranges::all_of(readers.at(stage->buffer), passes_it_on)) continue;
      bound.insert(stage->buffer);
      if (std::ranges::any_of(loads_in(stage->value), is_looked_up)) fixed_.insert(stage->buffer);
    }
  }

  void add(Node node) {
    for (const Buffer& input : std::vector(node.inputs)) {
      if (const auto move = moves_.find(input); move != moves_.end())
        apply(node, input, move->second);
    }
    std::optional<Node> copy_back;
    if (const std::optional<Stage> stage = node.stage();
        stage && !constants_.contains(stage->buffer)) {
      copy_back = choose_for_result(node, *stage);
      copy_operands(node);
    }
    nodes.push_back(std::move(node));
    if (copy_back) nodes.push_back(*std::move(copy_back));
  }

  /// A result whose layout is fixed may be made in another. This returns the copy back.
  std::optional<Node> choose_for_result(Node& node, const Stage& stage) {
    // A table of formulas, such as a Winograd transform, was given its layout on purpose.
    if (!table_axes(stage).empty() || (fixed_.contains(stage.buffer) && !stage.reduction))
      return {};
    std::optional<size_t> dim =
        is_product_sum(stage) ? weights_dimension(stage, constants_) : channel_dimension(stage);
    if (!dim && !is_product_sum(stage)) dim = inherited_dimension(stage, constants_);
    if (!dim || *dim + 1 == stage.indices.size()) return {};
    const Move move{stage.buffer.reshaped(move_to_end(stage.buffer->shape, *dim)), *dim};
    apply(node, stage.buffer, move);
    if (!fixed_.contains(stage.buffer)) {
      moves_.emplace(stage.buffer, move);
      return {};
    }
    const Definition copy = define(stage.buffer->name, stage.buffer->shape, [&](const Exprs& at) {
      return move.buffer[move_to_end(at, *dim)];
    });
    return Node::make(node.origins, redirect(copy.nest, copy.buffer, stage.buffer));
  }

  void copy_operands(Node& node) {
    const Stage stage = node.stage().value();
    for (const Buffer& input : std::vector(node.inputs)) {
      const Exprs loads = loads_of(stage.term(), input);
      const std::optional<size_t> dim = loads.empty() || constants_.contains(input)
                                            ? std::nullopt
                                            : wanted_dimension(stage, loads[0]);
      if (!dim) continue;
      const Definition copy =
          define(input->name + "_turned", move_to_end(input->shape, *dim), [&](Exprs at) {
            std::rotate(at.begin() + static_cast<std::ptrdiff_t>(*dim), at.end() - 1, at.end());
            return input[at];
          });
      nodes.push_back(Node::make(node.origins, copy.nest));
      apply(node, input, {copy.buffer, *dim});
    }
  }

  std::set<Buffer> constants_;
  std::set<Buffer> fixed_;
  std::map<Buffer, Move> moves_;
};

}  // namespace

Graph choose_layouts(Graph graph) {
  graph.nodes = LayoutChooser(graph).nodes;
  return graph;
}

}  // namespace tw

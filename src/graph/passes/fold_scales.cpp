#include "graph/passes/passes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

class Folder {
 public:
  explicit Folder(const Graph& graph)
      : constant_(find_constant_values(graph)), readers_(find_readers(graph)) {}

  void add(const Node& node) {
    const std::optional<Stage> stage = node.stage();
    const auto operands = stage && !stage->reduction ? match(*stage, Op::Mul) : std::nullopt;
    const Buffer scaled =
        operands ? scale(operands->first, operands->second, stage->indices, node.origins)
                 : Buffer();
    if (!scaled) {
      append(node);
      return;
    }
    // The last new node has the value of this one.
    const Node last = nodes.back();
    nodes.pop_back();
    append(Node::make(last.origins, redirect(*last.body(), scaled, stage->buffer)));
  }

  std::vector<Node> nodes;

 private:
  void append(const Node& node) {
    for (const Buffer& output : node.outputs) writers_[output] = nodes.size();
    nodes.push_back(node);
  }

  Buffer append(const Definition& definition, const std::vector<std::string>& origins,
                bool is_constant = false) {
    if (is_constant) constant_.insert(definition.buffer);
    append(Node::make(origins, definition.nest));
    return definition.buffer;
  }

  bool is_constant_load(const Expr& e) const {
    return e.op() == Op::Load && constant_.contains(e->buffer);
  }

  /// Splits `value[axes] op constant[...]` into the value and the constant's load.
  std::optional<std::pair<Buffer, Expr>> match(const Stage& stage, Op op) const {
    if (stage.value.op() != op || !stage.value.type().is_float()) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const Expr& data = stage.value.arg(side);
      const Expr& factor = stage.value.arg(1 - side);
      if (data.op() == Op::Load && data->args == stage.indices && !is_constant_load(data) &&
          is_constant_load(factor)) {
        return std::pair(data->buffer, factor);
      }
    }
    return std::nullopt;
  }

  /// Adds nodes for `value * factor` with the factor folded in, or nothing if it cannot be.
  Buffer scale(const Buffer& value, const Expr& factor, const Exprs& axes,
               const std::vector<std::string>& reason) {
    if (!writers_.contains(value) || readers_[value].size() != 1) return {};
    const Node writer = nodes[writers_.at(value)];
    const std::optional<Stage> stage = writer.stage();
    if (!stage) return {};
    const Expr own_factor = substitute(factor, zip_vars(axes, stage->indices));
    const std::vector<std::string> origins = concat(writer.origins, reason);
    if (stage->reduction) return scale_weights(*stage, own_factor, origins);
    const auto sum = match(*stage, Op::Add);
    if (!sum) return {};
    const Buffer inner = scale(sum->first, own_factor, stage->indices, reason);
    if (!inner) return {};
    return append(define(value->name, value->shape,
                         [&](const Exprs& at) {
                           return inner[at] + substitute(sum->second * own_factor,
                                                         zip_vars(stage->indices, at));
                         }),
                  origins);
  }

  Buffer scale_weights(const Stage& stage, const Expr& factor,
                       const std::vector<std::string>& origins) {
    const Expr& term = stage.term();
    if (!stage.reduction->fused) return {};
    const size_t side = is_constant_load(term.arg(1)) ? 1 : 0;
    const Expr& weights = term.arg(side);
    const auto indexes_weights = [&](const Var& var) { return contains(weights->args, var); };
    if (!is_constant_load(weights) || !std::ranges::all_of(vars_in(factor), indexes_weights))
      return {};
    const Buffer scaled = append(define(weights->buffer->name + "_scaled", weights->buffer->shape,
                                        [&](const Exprs& at) {
                                          VarMap values;
                                          for (const Var& var : vars_in(factor))
                                            values[var] = at[index_of(weights->args, var)];
                                          return weights->buffer[at] * substitute(factor, values);
                                        }),
                                 origins, true);
    Exprs operands = term->args;
    operands[side] = scaled[weights->args];
    return append(
        define_reduction(
            stage.buffer->name, stage.buffer->shape, Reducer::Sum, axis_extents(stage.reduce),
            [&](const Exprs& at, const Exprs& step) {
              return substitute(
                  operands[0] * operands[1],
                  zip_vars(concat(stage.indices, axis_vars(stage.reduce)), concat(at, step)));
            }),
        origins);
  }

  std::set<Buffer> constant_;
  std::map<Buffer, std::vector<size_t>> readers_;
  std::map<Buffer, size_t> writers_;
};

}  // namespace

Graph fold_scales(Graph graph) {
  Folder folder(graph);
  for (const Node& node : graph.nodes) folder.add(node);
  graph.nodes = std::move(folder.nodes);
  return graph;
}

}  // namespace tw

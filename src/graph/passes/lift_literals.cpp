// Equal kernels are compiled once. The layers of a quantised model are equal but for their scales
// and zero points, which stand in their formulas as literals:
//
//   y[i] = float32(a[i]) * 0.031            y[i] = float32(a[i]) * literal[()]
//   z[i] = float32(b[i]) * 0.017     =>     z[i] = float32(b[i]) * literal_1[()]

#include "graph/passes/passes.h"
#include "ir/equality.h"
#include "ir/traverse.h"

namespace tw {
namespace {

/// Applies `f` to each literal that is as good in memory, in an order that the values do not
/// change.
Stmt map_literals(const Stmt& body, const ExprRewriter& f) {
  const auto visit = [&](const Expr& e) {
    const Op op = e.op();
    // A bound that might be a NaN takes more instructions.
    const bool is_arithmetic = (op >= Op::Add && op <= Op::Div) || op == Op::Fma ||
                               (op == Op::Max && e.type().is_integer());
    if (!is_arithmetic || !e->has_data) return e;
    return map_args(e, [&](const Expr& arg) {
      return arg.op() == Op::Const && (arg.type() == kFloat32 || arg.type() == kInt32) ? f(arg)
                                                                                       : arg;
    });
  };
  return rewrite(body, [&](const Stmt& stmt) {
    if (stmt.as<Store>() == nullptr) return stmt;
    return map_own_exprs(stmt, [&](const Expr& e) { return rewrite(e, visit); });
  });
}

/// A zero point that is stored as a byte is still known to be one.
DType storage_for(const Exprs& values) {
  for (const DType type : {kUInt8, kInt8}) {
    const auto fits = [&](const Expr& value) { return cast(kInt32, cast(type, value)) == value; };
    if (std::ranges::all_of(values, fits)) return type;
  }
  return values[0].type();
}

struct Member {
  Node* node;
  Exprs literals;
};

void lift(Graph& graph, const std::vector<Member>& group) {
  for (const Member& member : group) {
    std::map<Exprs, Buffer> lifted;
    size_t place = 0;
    const Stmt body = map_literals(*member.node->body(), [&](const Expr& literal) {
      const Exprs values =
          map(group, [at = place++](const Member& each) { return each.literals[at]; });
      if (std::ranges::count(values, literal) == std::ssize(values)) return literal;
      Buffer& cell = lifted[values];
      if (!cell) {
        cell = Buffer("literal", storage_for(values), {});
        const Tensor tensor = graph.constants[cell] = Tensor::uninitialized(cell->type, {});
        literal->scalar().cast(cell->type).write(tensor.data());
      }
      return cast(literal.type(), cell[{}]);
    });
    if (lifted.empty()) return;
    Node& node = *member.node;
    node.inputs = Node::make({}, body).inputs;
    node.work = body;
  }
}

}  // namespace

Graph lift_literals(Graph graph) {
  const std::vector<bool> is_constant = find_constant_nodes(graph);
  std::map<std::pair<uint64_t, size_t>, std::vector<Member>> groups;
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    Node& node = graph.nodes[at];
    if (node.body() == nullptr || node.is_opaque() || is_constant[at]) continue;
    Exprs literals;
    const Stmt outline = map_literals(*node.body(), [&](const Expr& literal) {
      literals.push_back(literal);
      // A number that no factory folds away.
      return make_const(literal.type(), literals.size() + 1);
    });
    const std::vector<Buffer> buffers = concat(node.inputs, node.outputs);
    const uint64_t hash = structural_hash({"kernel", {buffers.begin(), buffers.end()}, outline});
    groups[{hash, literals.size()}].push_back({&node, literals});
  }
  for (const auto& [key, group] : groups) lift(graph, group);
  return graph;
}

}  // namespace tw

// Matrix products and determinants.

#include "import/onnx/operator.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/formulas.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// Each step of elimination is a few kernels of its own.
constexpr int64_t kLargestDeterminant = 64;

Buffer transposed_if(NodeView& node, const std::string& attribute, const Buffer& x) {
  if (node.integer(attribute, 0) == 0 || x.rank() < 2) return x;
  return transpose(node.graph, x,
                   concat(axis_range(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
}

Outputs gemm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  if (node.opset < 29) require_rank(node.input(0), 2, 2, "the first matrix");
  require_rank(node.input(1), 2, 2, "the second matrix");
  require_same_type({node.input(0), node.input(1), node.input(node.has_input(2) ? 2 : 1)});
  const DType type = node.input(0)->type;
  const double alpha = node.real("alpha", 1);
  const double beta = node.has_input(2) ? node.real("beta", 1) : 0;
  node.ignore("beta");
  const auto operand = [&](size_t position, const std::string& attribute) {
    return convert(graph, transposed_if(node, attribute, node.input(position)),
                   accumulator_type(type));
  };
  const bool is_plain = alpha == 1 && (beta == 0 || beta == 1);
  const auto scaled = [&](const Buffer& given, double factor) {
    const Buffer x = convert(graph, given, is_plain ? accumulator_type(type) : real_type(type));
    return factor == 1 ? x : elementwise(graph, {x}, [&](const Exprs& v) { return v[0] * factor; });
  };
  const Buffer a = operand(0, "transA");
  Buffer y = scaled(matmul(graph, a, operand(1, "transB")), alpha);
  if (node.has_input(2)) require_broadcast_to(graph, node.input(2), y->shape, "the addend");
  if (beta != 0) y = elementwise(graph, Op::Add, {y, scaled(node.input(2), beta)});
  return convert(graph, y, type);
}

Outputs grouped_matmul(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_same_type({x, node.input(1)});
  require_rank(node.input(1), 3, 3, "the weights");
  require_rank(node.input(2), 2, 2, "the group indices");
  const Buffer weights = transposed_if(node, "transB", node.input(1));
  const Buffer groups = checked_indices(graph, node.input(2), weights->shape[0]);
  require_shape(graph, x, {groups->shape[0], weights->shape[1]}, "the input");
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(concat(groups->shape, {weights->shape[2]}), Reducer::Sum, {x->shape[1]},
                          [&](const Exprs& at, const Exprs& k) {
                            return cast(wide, x[{at[0], k[0]}]) *
                                   cast(wide, weights[{groups[{at[0], at[1]}], k[0], at[2]}]);
                          });
  if (node.has_input(3)) {
    require_shape(graph, node.input(3), drop(weights->shape, {1}), "the bias");
    y = graph.compute(y->shape, [&](const Exprs& at) {
      return y[at] + cast(wide, node.input(3)[{groups[{at[0], at[1]}], at[2]}]);
    });
  }
  return convert(graph, y, x->type);
}

/// Gaussian elimination with partial pivoting. Each step leaves a matrix that is smaller by one.
Outputs determinant(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_floats(x);
  require_rank(x, 2, SIZE_MAX, "the input");
  const size_t rank = x.rank() - 2;
  const Exprs batch = slice(x->shape, 0, rank);
  const std::optional<int64_t> order =
      graph.unify(x->shape[rank], x->shape.back(), "the numbers of rows and columns").as_int();
  if (!order || *order > kLargestDeterminant)
    fail("the matrices must have a fixed size of at most {}", kLargestDeterminant);
  Buffer matrix = convert(graph, x, accumulator_type(x->type));
  Buffer result = graph.compute(batch, [&](const Exprs&) { return make_const(matrix->type, 1); });
  for (int64_t size = *order; size > 0; --size) {
    const Buffer column = graph.compute(
        concat(batch, {size}), [&](const Exprs& at) { return absolute(matrix[concat(at, {0})]); });
    const Buffer best = position_of(graph, column, Reducer::Max, rank, false, false);
    result = graph.compute(batch, [&](const Exprs& at) {
      const Expr pivot = matrix[concat(at, {best[at], 0})];
      return result[at] * select(eq(best[at], 0), pivot, -pivot);
    });
    if (size == 1) break;
    matrix = graph.compute(concat(batch, {size - 1, size - 1}), [&](const Exprs& at) {
      const Exprs outer = slice(at, 0, rank);
      const auto entry = [&](const Expr& i, const Expr& j) {
        return matrix[concat(outer, {i, j})];
      };
      const Expr top = best[outer];
      const Expr row = select(eq(at[rank] + 1, top), 0, at[rank] + 1);
      const Expr ratio = select(eq(entry(top, 0), 0), 0, entry(row, 0) / entry(top, 0));
      return entry(row, at.back() + 1) - ratio * entry(top, at.back() + 1);
    });
  }
  return convert(graph, result, x->type);
}

}  // namespace

OperatorTable algebra_operators() {
  return {
      {"Det", determinant},
      {"Einsum",
       [](NodeView& node) { return einsum(node.graph, node.text("equation"), node.inputs()); }},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", [](NodeView& node) { return matmul(node.graph, node.input(0), node.input(1)); }},
  };
}

}  // namespace tw::onnx

#include "ops/determinant.h"

#include "ir/formulas.h"
#include "ops/creation.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Each step of elimination is a few kernels of its own.
constexpr int64_t kLargestDeterminant = 64;

}  // namespace

// Gaussian elimination with partial pivoting. Each step leaves a matrix that is smaller by one.
Buffer determinant(GraphBuilder& graph, const Buffer& x) {
  require_floats(x);
  require_rank(x, 2, SIZE_MAX, "the input");
  const size_t rank = x.rank() - 2;
  const Exprs batch = slice(x->shape, 0, rank);
  const std::optional<int64_t> order =
      graph.unify(x->shape[rank], x->shape.back(), "the numbers of rows and columns").as_int();
  if (!order || *order > kLargestDeterminant)
    fail("the matrices must have a fixed size of at most {}", kLargestDeterminant);
  Buffer matrix = convert(graph, x, accumulator_type(x->type));
  Buffer result = full(graph, batch, make_const(matrix->type, 1));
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

}  // namespace tw

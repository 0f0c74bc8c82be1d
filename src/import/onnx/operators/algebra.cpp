// Matrix products and determinants.

#include "import/onnx/operators/network.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/matmul.h"

namespace tw::onnx {
namespace {

Outputs grouped_matmul_of(NodeView& node) {
  return grouped_matmul(node.graph, node.input(0), node.input(1), node.input(2),
                        node.optional_input(3), node.integer("transB", 0) != 0);
}

}  // namespace

Buffer gemm_of(NodeView& node) {
  if (node.opset < 29) require_rank(node.input(0), 2, 2, "the first matrix");
  require_rank(node.input(1), 2, 2, "the second matrix");
  const Buffer addend = node.optional_input(2);
  node.ignore("beta");
  return gemm(node.graph, node.input(0), node.input(1), addend,
              {.transposes_a = node.integer("transA", 0) != 0,
               .transposes_b = node.integer("transB", 0) != 0,
               .alpha = node.real("alpha", 1),
               .beta = addend ? node.real("beta", 1) : 0});
}

OperatorTable algebra_operators() {
  return {
      {"Det", [](NodeView& node) { return determinant(node.graph, node.input(0)); }},
      {"Einsum",
       [](NodeView& node) { return einsum(node.graph, node.text("equation"), node.inputs()); }},
      {"Gemm", gemm_of},
      {"GroupedMatMul", grouped_matmul_of},
      {"MatMul", [](NodeView& node) { return matmul(node.graph, node.input(0), node.input(1)); }},
  };
}

}  // namespace tw::onnx

#include "ops/experts.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/selection.h"

namespace tw {

Buffer mix_experts(GraphBuilder& graph, const Buffer& x, const Buffer& logits,
                   const Experts& experts) {
  require_rank(logits, 2, 2, "the router's scores");
  graph.unify(logits->shape[0], x->shape[0], "the numbers of rows and of the router's scores");
  const auto [best, picks] = top_k(graph, logits, 1, experts.chosen, true);
  const Buffer shares = experts.normalizes
                            ? softmax(graph, best, {1})
                            : gather_elements(graph, softmax(graph, logits, {1}), picks, 1);
  const Expr visits = x->shape[0] * experts.chosen;
  const Buffer wide = grouped_matmul(graph, x, experts.up.weights, picks, experts.up.bias, true);
  const Buffer hidden = experts.activation(reshape(graph, wide, {visits, wide->shape[2]}));
  const Buffer answers =
      grouped_matmul(graph, hidden, experts.down.weights, reshape(graph, picks, {visits, 1}),
                     experts.down.bias, true);
  const Buffer by_row = reshape(graph, answers, {x->shape[0], experts.chosen, x->shape[1]});
  return reduce(graph, elementwise(graph, Op::Mul, {by_row, unsqueeze(graph, shares, {2})}),
                Reducer::Sum, {1}, false);
}

}  // namespace tw

#include "ops/routes.h"

#include "ops/procedure.h"

namespace tw {

Routes route(GraphBuilder& graph, const Buffer& picks, int64_t experts) {
  const Expr visits = product(picks->shape);
  Routes routes{experts, graph.declare(kIndex, {visits}), graph.declare(kIndex, picks->shape),
                graph.declare(kIndex, {minimum(visits, experts), 3})};
  Procedure code;
  code.for_each(routes.runs->shape, [&](const Exprs& at) { code.set(routes.runs[at], 0); });
  // First each expert's number of visits, and then where its next one goes.
  const Buffer cursors = code.array(kIndex, {experts});
  code.repeat(experts, [&](const Var& expert) { code.set(cursors[{expert}], 0); });
  const auto cursor_of = [&](const Exprs& at) { return cursors[{cast(kIndex, picks[at])}]; };
  code.for_each(picks->shape, [&](const Exprs& at) { code.set(cursor_of(at), cursor_of(at) + 1); });
  const Expr run = code.variable(0);
  const Expr first = code.variable(0);
  code.repeat(experts, [&](const Var& expert) {
    const Expr count = code.variable(cursors[{expert}]);
    code.when(lt(0, count), [&] {
      code.set(routes.runs[{run, 0}], expert);
      code.set(routes.runs[{run, 1}], first);
      code.set(routes.runs[{run, 2}], count);
      code.set(run, run + 1);
    });
    code.set(cursors[{expert}], first);
    code.set(first, first + count);
  });
  code.for_each(picks->shape, [&](const Exprs& at) {
    code.set(routes.places[at], cursor_of(at));
    code.set(routes.tokens[{cursor_of(at)}], at[0]);
    code.set(cursor_of(at), cursor_of(at) + 1);
  });
  graph.kernel(std::move(code).finish());
  return routes;
}

Buffer combine_visits(GraphBuilder& graph, const Buffer& x, const Buffer& shares,
                      const Routes& routes) {
  return graph.reduce({shares->shape[0], x->shape[1]}, Reducer::Sum, {shares->shape[1]},
                      [&](const Exprs& at, const Exprs& pick) {
                        const Exprs own = {at[0], pick[0]};
                        return shares[own] * x[{routes.places[own], at[1]}];
                      });
}

}  // namespace tw

#include "ops/recurrent.h"

#include "ops/movement.h"

namespace tw {
namespace {

/// `x` times `count` rows of the weights from `first` on, plus `addend`. Quantised weights are
/// taken whole.
Buffer project(GraphBuilder& graph, const Buffer& x, const Quantized& weights, const Expr& first,
               const Expr& count, const ElementRule& addend) {
  const size_t last = x.rank() - 1;
  const Exprs shape = with_items(x->shape, {last}, {count});
  const auto term = [&](const Exprs& at, const Exprs& k) {
    return x[with_items(at, {last}, k)] * weights.codes[{first + at[last], k[0]}];
  };
  const Buffer sums = weights.by.scale
                          ? quantized_matmul(graph, quantize_dynamically(graph, x),
                                             {transpose_matrices(graph, weights.codes), weights.by})
                          : graph.reduce(shape, Reducer::Sum, {x->shape[last]}, term);
  return graph.compute(shape, [&](const Exprs& at) { return sums[at] + addend(at); });
}

/// One time step. Its methods take and give states, and `at` is (batch entry, hidden unit).
struct TimeStep {
  GraphBuilder& graph;
  const Recurrence& layer;
  /// The input's share of every gate at every time, with the biases.
  Buffer projected;
  Expr time;
  Expr hidden;

  Expr activate(size_t which, const Expr& x) const {
    return layer.activations[which](layer.clip ? minimum(maximum(x, -*layer.clip), *layer.clip)
                                               : x);
  }

  Expr gate(const Buffer& gates, int which, const Exprs& at) const {
    return gates[{at[0], hidden * which + at[1]}];
  }

  /// `count` gates from `first` on, before their activations.
  Buffer gates_of(const Buffer& state, int first, int count) const {
    return project(
        graph, state, {layer.state_weights, layer.state_codes}, hidden * first, hidden * count,
        [&](const Exprs& at) { return projected[{time, at[0], hidden * first + at[1]}]; });
  }

  Buffer advance(const Buffer& state, const ElementRule& next) const {
    return graph.compute(state->shape, [&](const Exprs& at) {
      if (!layer.lengths) return next(at);
      return select(lt(time, cast(kIndex, layer.lengths[{at[0]}])), next(at), state[at]);
    });
  }

  Buffer plain(const Buffer& h) const {
    const Buffer gates = gates_of(h, 0, 1);
    return advance(h, [&](const Exprs& at) { return activate(0, gates[at]); });
  }

  Buffer gru(const Buffer& h) const {
    const Buffer gates =
        !layer.resets_product
            ? gates_of(h, 0, 2)
            : project(graph, h, {layer.state_weights}, 0, hidden * 3,
                      [&](const Exprs& at) { return layer.bias[{hidden * 3 + at[1]}]; });
    const auto input = [&](int which, const Exprs& at) {
      return projected[{time, at[0], hidden * which + at[1]}];
    };
    const auto opening = [&](int which, const Exprs& at) {
      const Expr sum = gate(gates, which, at);
      return activate(0, layer.resets_product ? sum + input(which, at) : sum);
    };
    const auto reset = [&](const Exprs& at) { return opening(1, at) * h[at]; };
    const Buffer candidates =
        layer.resets_product ? Buffer() : gates_of(graph.compute(h->shape, reset), 2, 1);
    return advance(h, [&](const Exprs& at) {
      const Expr candidate = activate(
          1, candidates ? candidates[at] : input(2, at) + opening(1, at) * gate(gates, 2, at));
      const Expr kept = opening(0, at);
      return (1 - kept) * candidate + kept * h[at];
    });
  }

  std::vector<Buffer> lstm(const Buffer& h, const Buffer& c) const {
    const Buffer gates = gates_of(h, 0, 4);
    const auto opening = [&](int which, const Buffer& seen, const Exprs& at) {
      const Expr sum = gate(gates, which, at);
      return activate(
          0, layer.peepholes ? sum + layer.peepholes[{hidden * which + at[1]}] * seen[at] : sum);
    };
    const Buffer next = advance(c, [&](const Exprs& at) {
      const Expr admitted = opening(0, c, at);
      const Expr kept = layer.couples_gates ? 1 - admitted : opening(2, c, at);
      return kept * c[at] + admitted * activate(1, gate(gates, 3, at));
    });
    const auto output = [&](const Exprs& at) {
      return opening(1, next, at) * layer.activations[2](next[at]);
    };
    return {advance(h, output), next};
  }

  std::vector<Buffer> run(const std::vector<Buffer>& states) const {
    if (layer.cell == Cell::Lstm) return lstm(states[0], states[1]);
    return {layer.cell == Cell::Gru ? gru(states[0]) : plain(states[0])};
  }
};

}  // namespace

std::vector<Buffer> recur(GraphBuilder& graph, const Buffer& x, const Recurrence& layer) {
  const Expr& length = x->shape[0];
  const Expr& width = layer.input_weights->shape[0];
  const Buffer bias = graph.compute({width}, [&](const Exprs& at) {
    return layer.resets_product ? layer.bias[at] : layer.bias[at] + layer.bias[{width + at[0]}];
  });
  const Buffer projected = project(graph, x, {layer.input_weights, layer.input_codes}, 0, width,
                                   [&](const Exprs& at) { return bias[{at[2]}]; });
  const auto ordered = [&](const Expr& time) {
    return layer.is_reversed ? length - 1 - time : time;
  };
  const Iteration last = graph.loop(
      length, true, layer.initial, [&](const Var& index, const std::vector<Buffer>& states) {
        const std::vector<Buffer> next =
            TimeStep{graph, layer, projected, ordered(index), states[0]->shape[1]}.run(states);
        return Iteration{next, {next[0]}};
      });
  const Buffer& steps = last.stacked[0];
  if (!layer.is_reversed && !layer.lengths) return concat({steps}, last.carried);
  const Buffer all = graph.compute(steps->shape, [&](const Exprs& at) {
    Expr value = steps[{ordered(at[0]), at[1], at[2]}];
    if (!layer.lengths) return value;
    return select(lt(at[0], cast(kIndex, layer.lengths[{at[1]}])), value, make_const(x->type, 0));
  });
  return concat({all}, last.carried);
}

Buffer join_directions(GraphBuilder& graph, const std::vector<Buffer>& parts, bool is_batch_first) {
  const size_t axis = parts[0].rank() - 2;
  const Buffer joined = stack(graph, parts, axis);
  return is_batch_first ? move_axis_first(graph, joined, axis + 1) : joined;
}

}  // namespace tw

#include "ops/rotary.h"

#include <numbers>

#include "ir/interpreter.h"
#include "ops/movement.h"

namespace tw {
namespace {

/// YaRN leaves alone the pairs that turn this often over the original context, and stretches fully
/// those that turn once.
constexpr double kYarnFastTurns = 32;

/// Our own logarithm, so that every machine builds the same graph.
Expr log_of(const Expr& x) { return make_const(evaluate(make_op(Op::Log, {x}))); }

/// From 0 for a pair that YaRN leaves alone to 1 for one that it stretches fully.
Expr yarn_share(const RotaryOptions& options, double head_size, const Expr& pair) {
  const auto pair_turning = [&](double turns, Op rounding) {
    const auto context = static_cast<double>(options.original_context);
    Expr exact =
        log_of(context / (turns * 2 * std::numbers::pi)) * (head_size / 2) / log_of(options.base);
    return options.yarn_truncates ? make_op(rounding, {exact}) : exact;
  };
  const Expr first = maximum(pair_turning(kYarnFastTurns, Op::Floor), 0.0);
  const Expr last = minimum(pair_turning(1, Op::Ceil), head_size - 1);
  return minimum(maximum((pair - first) / maximum(last - first, 0.001), 0.0), 1.0);
}

/// Both features of a pair, turned by the angle at `angle` in the tables.
std::pair<Expr, Expr> turn_pair(const Expr& first, const Expr& second, const Buffer& cosines,
                                const Buffer& sines, const Exprs& angle) {
  return {first * cosines[angle] - second * sines[angle],
          first * sines[angle] + second * cosines[angle]};
}

}  // namespace

Buffer rotate_heads(GraphBuilder& graph, const Buffer& x, const Buffer& cosines,
                    const Buffer& sines, bool pairs_neighbours) {
  require_same_type({x, cosines, sines});
  const Expr pairs = graph.unify(cosines->shape[2], sines->shape[2], "the numbers of angles");
  const Expr count = graph.simplify(pairs * 2);
  graph.require(le(count, x->shape[3]), "cannot rotate {} of {} features", {count, x->shape[3]});
  const auto per_token = [&](const Buffer& table) {
    const Exprs shape = {x->shape[0], x->shape[2], pairs};
    require_broadcast_to(graph, table, shape, "each table of angles");
    return expand(graph, table, shape);
  };
  const std::array tables = {per_token(cosines), per_token(sines)};
  return graph.compute(x->shape, [&](const Exprs& at) {
    const auto turned = [&](const Expr& pair, const Expr& first, const Expr& second) {
      return turn_pair(x[with_items(at, {3}, {first})], x[with_items(at, {3}, {second})], tables[0],
                       tables[1], {at[0], at[2], pair});
    };
    const Expr& i = at[3];
    const Expr value = pairs_neighbours ? select(lt(i % 2, 1), turned(i / 2, i, i + 1).first,
                                                 turned(i / 2, i - 1, i).second)
                                        : select(lt(i, pairs), turned(i, i, i + pairs).first,
                                                 turned(i - pairs, i - pairs, i).second);
    return count == x->shape[3] ? value : select(lt(i, count), value, x[at]);
  });
}

Buffer rotate_heads_at(GraphBuilder& graph, const Buffer& x, const Buffer& cosines,
                       const Buffer& sines, const Buffer& positions, bool pairs_neighbours) {
  require_rank(positions, 2, 2, "the positions");
  const auto rows = [&](const Buffer& table) {
    require_rank(table, 2, 2, "each cache");
    return gather(graph, table, positions, 0);
  };
  const Buffer own_cosines = rows(cosines);
  return rotate_heads(graph, x, own_cosines, rows(sines), pairs_neighbours);
}

Buffer rotate_heads(GraphBuilder& graph, const Buffer& x, const Turns& turns) {
  const Buffer turned = rotate_heads(graph, unsqueeze(graph, x, {2}), turns.cosines, turns.sines,
                                     turns.pairs_neighbours);
  return reshape(graph, turned, x->shape);
}

Rotary::Rotary(GraphBuilder& graph, const RotaryOptions& options, int64_t head_size,
               const Buffer& divisors)
    : magnitude_(options.magnitude), pairs_neighbours_(options.pairs_neighbours) {
  const int64_t pairs = head_size / 2;
  if (options.is_yarn && options.stretch > 1) {
    const Expr gain = 0.1 * log_of(options.stretch);
    magnitude_ = magnitude_ * (1.0 + gain) / (1.0 + gain * options.yarn_damping);
  }
  frequencies_ = graph.compute({pairs}, [&](const Exprs& at) {
    const Expr pair = cast(kFloat64, at[0]);
    Expr frequency = make_op(Op::Exp, {-pair / static_cast<double>(pairs) * log_of(options.base)});
    if (divisors) frequency = frequency / cast(kFloat64, divisors[at]);
    const Expr share =
        options.is_yarn ? yarn_share(options, static_cast<double>(head_size), pair) : 1.0;
    return cast(kFloat32, frequency * (1.0 - share + share / options.stretch));
  });
}

Turns Rotary::turns(GraphBuilder& graph, const Expr& tokens, const MatrixRule& position) const {
  const auto table = [&](Op function) {
    return graph.compute({tokens, 1, frequencies_->shape[0]}, [&](const Exprs& at) {
      const Expr angle = cast(kFloat32, position(at[0], at[2])) * frequencies_[{at[2]}];
      return make_op(function, {angle}) * magnitude_;
    });
  };
  return {table(Op::Cos), table(Op::Sin), pairs_neighbours_};
}

}  // namespace tw

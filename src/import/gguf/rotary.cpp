#include "import/gguf/rotary.h"

#include <numbers>

#include "ir/interpreter.h"

namespace tw::gguf {
namespace {

/// YaRN leaves alone the pairs that turn this often over the original context, and stretches fully
/// those that turn once.
constexpr double kYarnFastTurns = 32;

/// Our own logarithm, so that every machine builds the same graph.
Expr log_of(const Expr& x) { return make_const(evaluate(make_op(Op::Log, {x}))); }

/// From 0 for a pair that YaRN leaves alone to 1 for one that it stretches fully.
Expr yarn_share(const RotarySettings& rotary, double head_size, const Expr& pair) {
  const auto pair_turning = [&](double turns) {
    const auto context = static_cast<double>(rotary.original_context);
    return log_of(context / (turns * 2 * std::numbers::pi)) * (head_size / 2) / log_of(rotary.base);
  };
  const Expr first = maximum(make_op(Op::Floor, {pair_turning(kYarnFastTurns)}), 0.0);
  const Expr last = minimum(make_op(Op::Ceil, {pair_turning(1)}), head_size - 1);
  return minimum(maximum((pair - first) / maximum(last - first, 0.001), 0.0), 1.0);
}

}  // namespace

Expr Turns::apply(const Row& head, const Expr& token, const Expr& side, const Expr& pair) const {
  const Expr first = head(pairs_neighbours ? pair * 2 : pair);
  const Expr second = head(pairs_neighbours ? pair * 2 + 1 : pair + cosines->shape[1]);
  const Expr cosine = cosines[{token, pair}];
  const Expr sine = sines[{token, pair}];
  return select(eq(side, 0), first * cosine - second * sine, first * sine + second * cosine);
}

Rotary::Rotary(GraphBuilder& graph, Weights& weights, const Settings& settings)
    : magnitude_(settings.rotary.is_used ? settings.rotary.magnitude : 1),
      pairs_neighbours_(settings.rotary.pairs_neighbours) {
  const RotarySettings& rotary = settings.rotary;
  const int64_t pairs = settings.head_size / 2;
  const Buffer divisors =
      weights.has(rotary.divisors) ? weights.floats(rotary.divisors, {pairs}) : Buffer();
  if (rotary.divisors.starts_with("rope_factors")) {
    for (const char* name : {"rope_factors_long.weight", "rope_factors_short.weight"})
      weights.ignore(name);
  }
  if (rotary.is_used && rotary.is_yarn && rotary.stretch > 1)
    magnitude_ = magnitude_ * (1.0 + 0.1 * log_of(rotary.stretch));
  graph.set_origin("RoPE frequencies", "frequencies");
  frequencies_ = graph.compute({pairs}, [&](const Exprs& at) {
    const Expr pair = cast(kFloat64, at[0]);
    Expr frequency = make_op(Op::Exp, {-pair / static_cast<double>(pairs) * log_of(rotary.base)});
    if (divisors) frequency = frequency / cast(kFloat64, divisors[at]);
    const Expr share =
        rotary.is_yarn ? yarn_share(rotary, static_cast<double>(settings.head_size), pair) : 1.0;
    return cast(kFloat32,
                rotary.is_used ? frequency * (1.0 - share + share / rotary.stretch) : 0.0);
  });
}

Turns Rotary::turns(GraphBuilder& graph, const Expr& position, const Expr& tokens) const {
  const auto table = [&](Op function) {
    return graph.compute({tokens, frequencies_->shape[0]}, [&](const Exprs& at) {
      const Expr angle = cast(kFloat32, position + at[0]) * frequencies_[{at[1]}];
      return make_op(function, {angle}) * magnitude_;
    });
  };
  graph.set_origin("RoPE angles", "turns");
  return {table(Op::Cos), table(Op::Sin), pairs_neighbours_};
}

}  // namespace tw::gguf

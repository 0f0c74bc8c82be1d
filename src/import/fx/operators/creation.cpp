// Tensors that follow from a few numbers, or from chance.

#include "ops/creation.h"

#include "import/fx/call.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

/// Without a name, it gives zeros. So even what PyTorch leaves undefined is the same in every run.
Converter filled(const char* name = nullptr) {
  return single([=](const AtenCall& call) {
    const Expr value = name == nullptr        ? Expr(0)
                       : call.is_tensor(name) ? call.tensor(name)[{}]
                                              : call.number(name);
    return full(call.graph, call.shape(), cast(call.type(), value));
  });
}

Buffer progression(const AtenCall& call) {
  const DType wide = call.type().is_float() ? kFloat64 : kIndex;
  const Expr start = cast(wide, call.has("start") ? call.number("start") : 0);
  const Expr step = cast(wide, call.has("step") ? call.number("step") : 1);
  return call.graph.compute(call.shape(), [&](const Exprs& at) {
    return cast(call.type(), start + cast(wide, at[0]) * step);
  });
}

double real_or(const AtenCall& call, const char* name, double usual) {
  return call.has(name) ? call.real(name) : usual;
}

Buffer uniform(const AtenCall& call) {
  return uniform_noise(call.graph, call.seed(), call.shape(), call.type(), real_or(call, "from", 0),
                       real_or(call, "to", 1));
}

Buffer normal(const AtenCall& call) {
  return normal_noise(call.graph, call.seed(), call.shape(), call.type(), real_or(call, "mean", 0),
                      real_or(call, "std", 1));
}

Buffer coin_tosses(const AtenCall& call, const Expr& chance) {
  const Buffer unit = uniform_noise(call.graph, call.seed(), call.shape(), kFloat32, 0, 1);
  return elementwise(call.graph, {unit},
                     [&](const Exprs& v) { return lt(v[0], cast(kFloat32, chance)); });
}

Buffer trials(const AtenCall& call) {
  if (call.has("p")) return coin_tosses(call, call.number("p"));
  return bernoulli(call.graph, call.seed(), call.tensor(), call.type());
}

Tensors dropout(const AtenCall& call) {
  if (call.has("train") && !call.flag("train"))
    return {call.tensor("input"), full(call.graph, call.shape(), true)};
  const Expr chance = 1.0 - cast(kFloat64, call.number("p"));
  const Buffer is_kept = coin_tosses(call, chance);
  const Buffer x = call.widened("input");
  const Expr gain = cast(x->type, select(eq(chance, 0), 0.0, 1.0 / chance));
  const auto thinned = [&](const Exprs& v) { return v[0] * select(v[1], gain, 0); };
  return {elementwise(call.graph, {x, is_kept}, thinned), is_kept};
}

}  // namespace

AtenTable creation_operators() {
  return {
      {"arange.default arange.start arange.start_step prims::iota.default", single(progression)},
      {"bernoulli.default bernoulli.p", single(trials)},
      {"empty.memory_format empty_like.default empty_permuted.default empty_strided.default "
       "new_empty_strided.default",
       filled()},
      {"fill.Scalar fill.Tensor", filled("value")},
      {"full.default full_like.default", filled("fill_value")},
      {"native_dropout.default", dropout},
      {"normal_functional.default randn.default randn_like.default", single(normal)},
      {"rand.default rand_like.default uniform.default", single(uniform)},
      {"scalar_tensor.default", filled("s")},
  };
}

}  // namespace tw::fx

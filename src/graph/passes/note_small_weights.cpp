// Without VNNI, the quickest product of bytes saturates. It cannot if the weights have 7 bits, as
// quantisers make them on request. A kernel serves any weights, so its formula must say that they
// are so small: it clamps them, which changes none, and is done once when they are packed.

#include "graph/passes/passes.h"
#include "graph/passes/sweep.h"
#include "ir/bytes.h"
#include "ir/integer_products.h"
#include "target/intrinsics.h"

namespace tw {
namespace {

bool are_small(const Tensor& weights) {
  return std::ranges::all_of(std::span(weights.data(), weights.byte_size()), [](std::byte code) {
    return std::abs(std::to_integer<int8_t>(code)) <= kSmallByte;
  });
}

}  // namespace

Graph note_small_weights(Graph graph, const Target& target) {
  const std::vector<DotInstruction> rows = dot_instructions(target);
  const auto holds_bytes = [](const auto& entry) { return entry.first->type == kInt8; };
  if (rows.empty() || dot_named(rows[0].meaning) != Op::DotSmallBytes ||
      std::ranges::none_of(graph.constants, holds_bytes))
    return graph;
  return Sweep::over(std::move(graph), [](Sweep& sweep, const Stage& stage) {
    std::vector<IntegerFactor> factors = integer_factors(stage);
    if (factors.empty() || factors[1].load.type() != kInt8 || is_depthwise(stage)) return;
    // A view of the weights holds no others.
    Buffer source = factors[1].load->buffer;
    for (const Stage* view = sweep.producer(source);
         view != nullptr && view->value.op() == Op::Load; view = sweep.producer(source))
      source = view->value->buffer;
    const Tensor* weights = sweep.elements(source);
    if (weights == nullptr || !are_small(*weights)) return;
    factors[1].is_clamped = true;
    sweep.set_term(factors[0].value() * factors[1].value());
  });
}

}  // namespace tw

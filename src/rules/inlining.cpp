#include "rules/inlining.h"

#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// An inlined expression may not grow past this many nodes.
constexpr int64_t kMaxWeight = 4000;
/// How many times plain arithmetic may be repeated to save a pass over memory.
constexpr size_t kMaxRepeats = 3;

bool is_costly(const Expr& e) {
  bool found = false;
  walk(e, [&](const Expr& node) {
    found |= is_math_function(node.op()) || node.op() == Op::Sqrt || node.op() == Op::Div;
  });
  return found;
}

/// Whether each reduce axis would keep its constant stride if the producer were inlined.
bool stays_regular(const Stage& producer, const Stage& reduction, const Expr& load) {
  const Expr inlined = producer.value_at(load->args);
  const Analyzer domain = domain_of(reduction);
  const auto is_regular = [&](const Axis& axis) {
    return !stride_of(load, axis.var, domain) || stride_of(inlined, axis.var, domain);
  };
  return inlined.op() == Op::Load && std::ranges::all_of(reduction.reduce, is_regular);
}

bool is_worth_inlining(const Schedule& sch, const BlockRef& block) {
  const std::optional<Stage> producer = match_stage(sch.get(block));
  if (!producer || producer->reduction || !producer->is_dense()) return false;
  if (contains(sch.func().params, Param(producer->buffer)) || is_table(sch, block)) return false;
  size_t repeats = 0;
  bool is_amplified = false;
  for (const BlockRef& reader : sch.get_consumers(block)) {
    const std::optional<Stage> consumer = match_stage(sch.get(reader));
    if (!consumer) return producer->value.op() == Op::Load;
    int64_t mentions = 0;
    walk(consumer->value,
         [&](const Expr& e) { mentions += e->buffer == producer->buffer ? 1 : 0; });
    if (consumer->value->weight + mentions * producer->value->weight > kMaxWeight) return false;
    for (const Expr& load : loads_of(consumer->value, producer->buffer)) {
      if (reuses_operands(*consumer) && !stays_regular(*producer, *consumer, load)) return false;
      is_amplified |=
          !reads_once(load, concat(consumer->spatial, consumer->reduce), domain_of(*consumer));
      ++repeats;
    }
  }
  if (only_moves_data(producer->value)) return true;
  return !is_amplified && repeats <= (is_costly(producer->value) ? 1 : kMaxRepeats);
}

}  // namespace

void stage_paddings(Schedule& sch) {
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    for (const Expr& operand : stage&& reuses_operands(*stage) ? stage->term()->args : Exprs()) {
      if (operand.op() != Op::Select || operand.arg(1).op() != Op::Load) continue;
      attempt(sch, [&] {
        sch.cache_padding(block, index_of(sch.reads(block), operand.arg(1)->buffer));
      });
    }
  }
}

void inline_producers(Schedule& sch) {
  // Consumers merge first, so that a value used twice in what becomes one block counts once.
  for (const BlockRef& block : latest_first(sch)) {
    if (is_worth_inlining(sch, block)) attempt(sch, [&] { sch.compute_inline(block); });
  }
}

}  // namespace tw

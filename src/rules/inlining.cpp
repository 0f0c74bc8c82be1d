#include "rules/inlining.h"

#include "arith/estimate.h"
#include "ir/integer_products.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

bool is_costly(const Expr& e) {
  bool found = false;
  walk(e, [&](const Expr& node) {
    const Op op = node.op();
    found |= (is_math_function(op) && !is_on_words(op)) || op == Op::Sqrt || op == Op::Div;
  });
  return found;
}

/// Whether the reader could still step through memory as it does now, with the producer inlined:
/// evenly along its reduce axes, and element by element along the axes where it does so.
bool keeps_strides(const Stage& producer, const Stage& reader, const Expr& load) {
  const Analyzer domain = domain_of(reader);
  const Exprs sources = loads_in(producer.value_at(load->args));
  const auto is_kept = [&](const Axis& axis) {
    const std::optional<Polynomial> before = stride_of(load, axis.var, domain);
    if (!before || (*before != 1 && axis.kind == AxisKind::Spatial)) return true;
    return std::ranges::all_of(sources, [&](const Expr& source) {
      const std::optional<Polynomial> after = stride_of(source, axis.var, domain);
      return after && (*before != 1 || *after == 1 || *after == 0);
    });
  };
  return std::ranges::all_of(without_unit_axes(concat(reader.spatial, reader.reduce)), is_kept);
}

/// Whether the reader transposes the load in squares, and could not with the producer inlined.
bool breaks_squares(const Stage& producer, const Stage& reader, const Expr& load) {
  const std::vector<Axis> axes = without_unit_axes(reader.spatial);
  if (reader.reduction || axes.empty()) return false;
  const Analyzer domain = domain_of(reader);
  const auto column = std::ranges::find_if(axes, [&](const Axis& axis) {
    return stride_of(reader.buffer[reader.indices], axis.var, domain) == 1;
  });
  const std::optional<Polynomial> before =
      column == axes.end() ? std::nullopt : stride_of(load, column->var, domain);
  if (!before || (before->is_constant() && before->constant() <= kMaxShuffledStride)) return false;
  return std::ranges::any_of(loads_in(producer.value_at(load->args)), [&](const Expr& source) {
    return !stride_of(source, column->var, domain);
  });
}

bool follows_a_product(const Schedule& sch, const BlockRef& block) {
  return std::ranges::any_of(sch.get_producers(block), [&](const BlockRef& producer) {
    const std::optional<Stage> stage = match_stage(sch.get(producer));
    return stage && reuses_operands(*stage) && sch.get_consumers(producer).size() == 1;
  });
}

/// Whether the stage makes a large array of a small one, as a mask does, with no more work than it
/// would take to load it.
bool only_spreads(const Stage& stage, const InliningChoices& limits) {
  const auto is_smaller = [&](const Expr& load) {
    return estimate(load->buffer.size()) * limits.staged_reuse <= estimate(stage.buffer.size());
  };
  // Floats that follow from indices alone, as the weights of a resize do, are work too.
  int64_t float_steps = 0;
  walk(stage.value, [&](const Expr& e) {
    float_steps += e.type().is_float() && !e->has_data && !e->args.empty() ? 1 : 0;
  });
  return float_steps <= 2 && arithmetic_in(stage.value) <= 1 &&
         std::ranges::all_of(loads_in(stage.value), is_smaller);
}

bool is_worth_inlining(const Schedule& sch, const BlockRef& block, const Blocks& isolated,
                       const RuleContext& context) {
  const InliningChoices& limits = context.choices.inlining;
  const std::optional<Stage> producer = match_stage(sch.get(block));
  if (!producer || producer->reduction || !producer->is_dense()) return false;
  if (contains(sch.func().params, Param(producer->buffer)) || is_table(sch, block) ||
      contains(context.constants, producer->buffer))
    return false;
  int64_t repeats = 0;
  bool is_amplified = false;
  for (const BlockRef& reader : sch.get_consumers(block)) {
    if (contains(isolated, reader)) return false;
    const std::optional<Stage> consumer = match_stage(sch.get(reader));
    if (!consumer) return producer->value.op() == Op::Load || !producer->value->has_data;
    int64_t mentions = 0;
    walk(consumer->value,
         [&](const Expr& e) { mentions += e->buffer == producer->buffer ? 1 : 0; });
    if (consumer->value->weight + mentions * producer->value->weight > limits.max_weight)
      return false;
    for (const Expr& load : loads_of(consumer->value, producer->buffer)) {
      const bool needs_loads = reuses_operands(*consumer) || !integer_factors(*consumer).empty();
      if (needs_loads && !is_move(producer->value)) return false;
      const bool rereads =
          !reads_once(load, concat(consumer->spatial, consumer->reduce), domain_of(*consumer));
      // A copy pays for a bad stride once, and these readers would pay at every use. Constants
      // are packed anyway.
      const bool is_constant = contains(context.constants, producer->value->buffer);
      if ((rereads || consumer->reduction || is_table(sch, reader)) &&
          !(is_constant && is_product_sum(*consumer)) && !keeps_strides(*producer, *consumer, load))
        return false;
      // As an epilogue, it spares the wide sums a trip through memory.
      if (producer->buffer->type.bits < kFloat32.bits && !consumer->pairs_with(load) &&
          follows_a_product(sch, block))
        return false;
      if (breaks_squares(*producer, *consumer, load)) return false;
      is_amplified |= rereads;
      ++repeats;
    }
  }
  // Each use of a concatenation would choose among its parts again.
  if (only_moves_data(producer->value))
    return !is_amplified || loads_in(producer->value).size() < 2;
  // As an epilogue it costs no pass of its own, and is done once.
  if (repeats > 1 && follows_a_product(sch, block)) return false;
  if (only_spreads(*producer, limits)) return true;
  return !is_amplified && repeats <= (is_costly(producer->value) ? 1 : limits.max_repeats);
}

/// Whether a later block stores to the buffer, as the copy of a sum into its output does.
bool is_overwritten(const Schedule& sch, const BlockRef& block, const Buffer& buffer) {
  return std::ranges::any_of(sch.get_consumers(block), [&](const BlockRef& reader) {
    return contains(sch.writes(reader), buffer);
  });
}

}  // namespace

void stage_paddings(Schedule& sch, const RuleContext& context) {
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    for (const Expr& operand : stage&& reuses_operands(*stage) ? stage->factors() : Exprs()) {
      if (operand.op() != Op::Select || operand.arg(1).op() != Op::Load) continue;
      context.attempt(sch, block, "stage its padding", [&] {
        sch.cache_padding(block, index_of(sch.reads(block), operand.arg(1)->buffer));
      });
    }
  }
}

void stage_operands(Schedule& sch, const RuleContext& context) {
  stage_paddings(sch, context);
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (!stage || !stage->reduction) continue;
    const auto position = [&](const Expr& load) {
      return index_of(sch.reads(block), load->buffer);
    };
    for (const Expr& load : loads_in(stage->reduction->init)) {
      if (is_overwritten(sch, block, load->buffer))
        context.attempt(sch, block, "keep what it starts from",
                        [&] { sch.cache_read(block, position(load), "global", {block}); });
    }
    const bool has_operands = is_like_product(*stage) && !is_dot(stage->term().op());
    for (const Expr& load : has_operands ? loads_in(stage->term()) : Exprs()) {
      const auto repeats = [&](const Axis& axis) { return !uses(load, axis.var); };
      const Expr work = work_on(stage_of(sch, block).term(), load);
      // That would be stored with the weights. See cpu/widening.h.
      const bool widens_constant =
          work && contains(context.constants, load->buffer) && context.target.gpu == nullptr &&
          (work.type().bits > load.type().bits || work.op() == Op::Reinterpret);
      if (!work || work == load || widens_constant || !uses_any(load, axis_vars(stage->reduce)) ||
          estimated_size(filter(stage->spatial, repeats)) < context.choices.inlining.staged_reuse)
        continue;
      // The copy would be of the whole table, however few rows are looked up in it.
      const auto is_looked_up = [](const Expr& index) { return index->has_data; };
      if (arithmetic_in(work) <= 1 && std::ranges::any_of(load->args, is_looked_up)) continue;
      context.attempt(sch, block, "stage the work on an operand",
                      [&] { sch.cache_work(block, position(load)); });
    }
  }
}

void inline_producers(Schedule& sch, const RuleContext& context, const Blocks& isolated) {
  // Consumers merge first, so that a value used twice in what becomes one block counts once.
  const auto try_inlining = [&](const BlockRef& block) {
    if (is_worth_inlining(sch, block, isolated, context))
      context.attempt(sch, block, "inline it", [&] { sch.compute_inline(block); });
  };
  std::ranges::for_each(latest_first(sch), try_inlining);
  // A mask shows how little it reads only once the views before it are gone.
  for (const BlockRef& block : latest_first(sch)) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (stage && only_spreads(*stage, context.choices.inlining)) try_inlining(block);
  }
}

}  // namespace tw

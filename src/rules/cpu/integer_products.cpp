#include "rules/cpu/integer_products.h"

#include "ir/bytes.h"
#include "ir/integer_products.h"
#include "ir/usage.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// With fewer columns than this, vectors would rather run along the other operand.
constexpr int64_t kFewestColumns = 4;

/// Casts and zero points that are stages of their own would hide how narrow an operand is.
void inline_widenings(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  for (const BlockRef& producer : sch.get_producers(block)) {
    const std::optional<Stage> stage = match_stage(sch.get(producer));
    if (stage && !stage->reduction && match_integer_factor(stage->value))
      context.attempt(sch, producer, "inline it", [&] { sch.compute_inline(producer); });
  }
}

/// Which factor is to be loaded as vectors: a constant, or else the one that follows the last axis
/// of the result. Absent if neither has enough columns.
std::optional<size_t> vector_side(const Stage& stage, const std::vector<IntegerFactor>& factors,
                                  const RuleContext& context) {
  const auto merit = [&](size_t side) {
    const Expr& load = factors[side].load;
    const std::vector<Axis> own = filter(without_unit_axes(stage.spatial), [&](const Axis& axis) {
      return contains(load->args, axis.var) && !contains(factors[1 - side].load->args, axis.var);
    });
    return std::tuple(estimated_size(own) >= kFewestColumns,
                      contains(context.constants, load->buffer),
                      own.empty() ? 0 : index_of(axis_vars(stage.spatial), own.back().var));
  };
  const size_t side = merit(0) > merit(1) ? 0 : 1;
  return std::get<0>(merit(side)) ? std::optional(side) : std::nullopt;
}

Objection group(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const Stage stage = stage_of(sch, block);
  const std::vector<IntegerFactor> factors = integer_factors(stage);
  // No two results of a depthwise convolution share a word of the image, so making one gains
  // nothing.
  const bool is_window = is_depthwise(stage);
  const auto is_image = [&](const Expr& load) {
    return std::ranges::all_of(stage.spatial,
                               [&](const Axis& axis) { return uses(load, axis.var); });
  };
  std::optional<size_t> side = is_image(factors[0].load) ? 1 : 0;
  if (!is_window) side = vector_side(stage, factors, context);
  if (!side) return "it has too few columns";
  const int bits =
      is_window ? kInt16.bits : std::max(factors[0].load.type().bits, factors[1].load.type().bits);
  for (const DotInstruction& row : dot_instructions(context.target)) {
    const Op dot = dot_named(row.meaning).value();
    const DotTypes types = types_of_dot(dot);
    if (dot == Op::DotSmallBytes && !factors[*side].is_small()) continue;
    if (types.left.bits < bits || (is_window && row.intrinsics[0].empty())) continue;
    sch.group_products(block, index_of(sch.reads(block), factors[*side].load->buffer),
                       std::string(row.meaning), is_window ? 1 : types.terms());
    context.chose(sch, block, fmt::format("integer products, by {}", row.name));
    return {};
  }
  return "the target has no instruction for it";
}

/// Notes that the block's result is constant, if it is. It then runs once, in scalar code.
bool leave_to_preparation(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const Stage stage = stage_of(sch, block);
  const auto is_constant = [&](const Buffer& buffer) {
    return contains(context.constants, buffer);
  };
  if (!product(axis_extents(concat(stage.spatial, stage.reduce))).as_int() ||
      !std::ranges::all_of(sch.reads(block), is_constant))
    return false;
  context.constants.push_back(stage.buffer);
  const LoopsByKind loops = own_loops_by_kind(sch, block);
  if (stage.reduction && !stage.spatial.empty() &&
      stride_of(loads_in(stage.term())[0], stage.spatial.back().var, domain_of(stage)) == 1)
    sch.reorder(concat(loops.reduce, {loops.spatial.back()}));
  return true;
}

}  // namespace

std::optional<DotInstruction> instruction_for(Op dot, const Target& target) {
  for (const DotInstruction& row : dot_instructions(target)) {
    if (row.meaning == info(dot).name) return row;
  }
  return std::nullopt;
}

Blocks integer_products_in(const Schedule& sch) {
  return filter(sch.get_blocks(), [&](const BlockRef& block) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    return stage && is_product_sum(*stage) && stage->buffer->type == kInt32 &&
           !is_dot(stage->term().op());
  });
}

Blocks group_integer_products(Schedule& sch, const Blocks& products, const RuleContext& context) {
  const Blocks before = sch.get_blocks();
  for (const BlockRef& block : products) {
    inline_widenings(sch, block, context);
    if (!integer_factors(stage_of(sch, block)).empty())
      context.attempt(sch, block, "group its products", [&] { return group(sch, block, context); });
  }
  return filter(sch.get_blocks(), [&](const BlockRef& block) {
    return !contains(before, block) && leave_to_preparation(sch, block, context);
  });
}

}  // namespace tw

#include "arith/estimate.h"
#include "ir/usage.h"
#include "rules/gpu/tiles.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// A warp reads a row of the square, and writes a column.
constexpr ThreadGrid kSquareThreads{.x = kWarp, .y = kBlockThreads / kWarp};

}  // namespace

std::optional<Transpose> match_transpose(const Stage& stage, const RuleContext& context) {
  const auto long_axis_in = [&](const Expr& element) {
    return std::ranges::find_if(stage.spatial,
                                [&](const Axis& axis) {
                                  return estimate(axis.domain.extent) >= kWarp / 2 &&
                                         stride_of(element, axis.var, domain_of(stage)) == 1;
                                }) -
           stage.spatial.begin();
  };
  const auto count = std::ssize(stage.spatial);
  const auto column = stage.reduction ? count : long_axis_in(stage.buffer[stage.indices]);
  for (const Expr& load : column < count ? sure_loads(stage.value) : Exprs()) {
    const auto row = long_axis_in(load);
    if (row < count && row != column && stage.pairs_with(load) &&
        !contains(context.constants, load->buffer) &&
        loads_of(stage.value, load->buffer).size() == 1)
      return Transpose{load->buffer, static_cast<size_t>(row), static_cast<size_t>(column)};
  }
  return std::nullopt;
}

void tile_transpose(Schedule& sch, const BlockRef& block, const Transpose& turn,
                    const RuleContext& context) {
  const auto with_square_last = [&](auto all) {
    const std::vector square = {all[turn.row], all[turn.column]};
    std::erase_if(all, [&](const auto& each) { return contains(square, each); });
    return concat(all, square);
  };
  // New loops have the order of the axes.
  sch.transform_block_layout(block, with_square_last);
  const BlockRef copy = sch.reindex_cache_read(block, index_of(sch.reads(block), turn.source),
                                               "shared", std::identity());
  const Loops loops = own_loops(sch, block);
  const Loops batch = slice(loops, 0, loops.size() - 2);
  const DealtLoops dealt =
      deal_tile(sch, loops[batch.size()], loops.back(), {kWarp, kWarp}, kSquareThreads);
  sch.reorder(concat(concat(dealt.tiles, dealt.threads), dealt.registers));
  sch.compute_at(copy, dealt.tiles[1], true);
  bind_threads(sch, dealt.threads, dealt.registers);
  fetch_together(sch, copy, kSquareThreads, *context.target.gpu);
  sch.bind(sch.fuse(concat(batch, dealt.tiles)), "blockIdx.x");
  context.chose(sch, block, "a transpose in squares, through shared memory");
}

}  // namespace tw

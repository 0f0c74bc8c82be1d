#include "rules/producers.h"

#include "rules/patterns.h"

namespace tw {

Blocks latest_first(const Schedule& sch) {
  Blocks blocks = sch.get_blocks();
  std::ranges::reverse(blocks);
  return blocks;
}

Blocks upstream_of(const Schedule& sch, const BlockRef& root, const BlockTest& can_move) {
  Blocks found = {root};
  for (size_t i = 0; i < found.size(); ++i) {
    for (const BlockRef& producer : sch.get_producers(found[i])) {
      if (can_move(producer)) push_unique(found, producer);
    }
  }
  return filter(latest_first(sch),
                [&](const BlockRef& block) { return block != root && contains(found, block); });
}

Objection move_into(Schedule& sch, const BlockRef& block, const LoopRef& loop,
                    double most_repeats) {
  const double before = instances(sch, block);
  sch.compute_at(block, loop, true);
  const double repeats = instances(sch, block) / before;
  if (repeats <= most_repeats) return {};
  return fmt::format("it would do its work {:.1f} times", repeats);
}

Blocks absorb_producers(Schedule& sch, const BlockRef& copy, const BlockTest& can_move,
                        const RuleContext& context) {
  return filter(sch.get_producers(copy), [&](const BlockRef& producer) {
    return can_move(producer) && sch.get_consumers(producer).size() == 1 &&
           !is_table(sch, producer) &&
           context.attempt(sch, producer, "join the copy that reads it",
                           [&] { sch.compute_inline(producer); });
  });
}

}  // namespace tw

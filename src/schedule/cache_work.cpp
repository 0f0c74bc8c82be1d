#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"
#include "schedule/updates.h"

namespace tw {

BlockRef Schedule::cache_work(const BlockRef& block, size_t read_index) {
  const Site site(func_, "cache_work", block);
  const Stage stage = site.stage();
  const Buffer input = site.read_buffer(read_index);
  const Exprs loads = loads_of(stage.value, input);
  const Expr work = loads.size() == 1 ? work_on(stage.value, loads[0]) : Expr();
  if (!work || work == loads[0]) {
    site.refuse("block '{}' must read one element of '{}', and work on that alone in one way.",
                site.block().name, input->name);
  }
  const Definition cache = define(input->name + "_work", input->shape, [&](const Exprs& at) {
    return replace_parts(work, {{loads[0], input[at]}});
  });
  Block reader = site.block();
  reader.body = store_update({stage.buffer[stage.indices],
                              replace_parts(stage.value, {{work, cache.buffer[loads[0]->args]}})});
  const Stmt nest = site.own_nest().stmt();
  const BlockRef result{block_of_nest(cache.nest)->id};
  commit(
      nest,
      make_stmt(Seq{{cache.buffer}, {cache.nest, replace(nest, site.stmt(), make_stmt(reader))}}),
      {"cache_work", {{block}, number(read_index)}, result});
  return result;
}

}  // namespace tw

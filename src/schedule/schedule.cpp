#include "schedule/schedule.h"

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"

namespace tw {
namespace {

BlockRef ref(const Stmt& block) { return {block.as<Block>()->id}; }

bool overlap(const std::vector<Buffer>& a, const std::vector<Buffer>& b) {
  return std::ranges::find_first_of(a, b) != a.end();
}

/// The outermost blocks under `stmt`.
std::vector<Stmt> child_blocks(const Stmt& stmt) {
  if (stmt.as<Block>() != nullptr) return {stmt};
  std::vector<Stmt> blocks;
  for (const Stmt& child : children(stmt)) blocks = concat(blocks, child_blocks(child));
  return blocks;
}

/// The blocks that share the site's parent block, the site's own among them.
std::vector<Stmt> siblings(const Site& site) {
  size_t top = site.path().size() - 1;
  while (top > 0 && site.path()[top - 1].as<Block>() == nullptr) --top;
  return child_blocks(site.path()[top]);
}

}  // namespace

Block Schedule::get(const BlockRef& block) const { return Site(func_, "get", block).block(); }
For Schedule::get(const LoopRef& loop) const { return Site(func_, "get", loop).loop(); }
std::vector<BlockRef> Schedule::get_blocks() const { return map(blocks_in(func_.body), ref); }

BlockRef Schedule::get_block(const std::string& name) const {
  const std::vector<Stmt> blocks = blocks_in(func_.body);
  const auto name_of = [](const Stmt& block) { return block.as<Block>()->name; };
  const std::vector<Stmt> found = filter(blocks, [&](const Stmt& b) { return name_of(b) == name; });
  if (found.size() != 1) {
    throw ScheduleError(fmt::format("get_block: {} blocks are named '{}'. The blocks are: {}.",
                                    found.size(), name, join(map(blocks, name_of))));
  }
  return ref(found[0]);
}

Loops Schedule::get_loops(const BlockRef& block) const {
  const Site site(func_, "get_loops", block);
  Loops loops;
  for (const Stmt& stmt : site.path()) {
    if (stmt != site.stmt() && stmt.as<Block>() != nullptr) loops.clear();
    if (const For* loop = stmt.as<For>()) loops.push_back({loop->var});
  }
  return loops;
}

std::vector<BlockRef> Schedule::get_producers(const BlockRef& block) const {
  const Site site(func_, "get_producers", block);
  const std::vector<Stmt> all = siblings(site);
  const std::vector<Buffer> read = buffers_read(site.stmt());
  const auto produces = [&](const Stmt& other) { return overlap(buffers_written(other), read); };
  return map(filter(slice(all, 0, index_of(all, site.stmt())), produces), ref);
}

std::vector<BlockRef> Schedule::get_consumers(const BlockRef& block) const {
  const Site site(func_, "get_consumers", block);
  const std::vector<Stmt> all = siblings(site);
  const std::vector<Buffer> written = buffers_written(site.stmt());
  const auto consumes = [&](const Stmt& other) { return overlap(buffers_read(other), written); };
  return map(filter(slice(all, index_of(all, site.stmt()) + 1), consumes), ref);
}

std::vector<Buffer> Schedule::reads(const BlockRef& block) const {
  const Site site(func_, "reads", block);
  return site.block().init ? input_buffers(site.stmt()) : buffers_read(site.stmt());
}

void Schedule::replace(const Stmt& target, const Stmt& replacement) {
  func_.body = tw::replace(func_.body, target, replacement);
}

}  // namespace tw

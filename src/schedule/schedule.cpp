#include "schedule/schedule.h"

#include <mutex>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"

namespace tw {
namespace {

BlockRef ref(const Stmt& block) { return {block.as<Block>()->id}; }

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

struct ScheduleError::Listing {
  Function func;
  Stmt culprit;
  std::once_flag is_printed;
  std::string message;
};

ScheduleError::ScheduleError(const std::string& reason, Function func, Stmt culprit)
    : Error(reason), listing_(std::make_shared<Listing>(std::move(func), std::move(culprit))) {}

const char* ScheduleError::what() const noexcept {
  if (!listing_) return reason();
  std::call_once(listing_->is_printed, [&] {
    listing_->message =
        fmt::format("{}\n\n{}", reason(), to_script(listing_->func, listing_->culprit));
  });
  return listing_->message.c_str();
}

Block Schedule::get(const BlockRef& block) const { return Site(func_, "get", block).block(); }
For Schedule::get(const LoopRef& loop) const { return Site(func_, "get", loop).loop(); }
Blocks Schedule::get_blocks() const { return map(blocks_in(func_.body), ref); }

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

Loops Schedule::get_inner_loops(const BlockRef& block) const {
  Loops found;
  walk(get(block).body, [&](const Stmt& stmt) {
    if (const For* loop = stmt.as<For>()) found.push_back({loop->var});
  });
  return found;
}

Blocks Schedule::get_producers(const BlockRef& block) const {
  const Site site(func_, "get_producers", block);
  const std::vector<Stmt> all = siblings(site);
  const std::vector<Buffer> read = buffers_read(site.stmt());
  const auto produces = [&](const Stmt& other) { return overlap(buffers_written(other), read); };
  return map(filter(slice(all, 0, index_of(all, site.stmt())), produces), ref);
}

Blocks Schedule::get_consumers(const BlockRef& block) const {
  const Site site(func_, "get_consumers", block);
  const std::vector<Stmt> all = siblings(site);
  const std::vector<Buffer> written = buffers_written(site.stmt());
  const auto consumes = [&](const Stmt& other) { return overlap(buffers_read(other), written); };
  return map(filter(slice(all, index_of(all, site.stmt()) + 1), consumes), ref);
}

std::vector<Buffer> Schedule::reads(const BlockRef& block) const {
  return Site(func_, "reads", block).reads();
}

std::vector<Buffer> Schedule::writes(const BlockRef& block) const {
  return buffers_written(Site(func_, "writes", block).stmt());
}

BufferIndex Schedule::find_buffer(const BlockRef& block, const std::string& name) const {
  const auto name_of = [](const Buffer& buffer) { return buffer->name; };
  for (const bool is_write : {true, false}) {
    const std::vector<std::string> names = map(is_write ? writes(block) : reads(block), name_of);
    if (contains(names, name)) return {is_write, index_of(names, name)};
  }
  const Site site(func_, "find_buffer", block);
  site.refuse("block '{}' uses no buffer named '{}'. It uses: {}.", site.block().name, name,
              join(map(buffers_used(site.stmt()), name_of)));
}

Var Schedule::get_symbol(const std::string& name) const {
  const std::vector<Var> all = symbols(func_);
  const std::vector<std::string> names = map(all, [](const Var& var) { return var->name; });
  if (std::ranges::count(names, name) != 1) {
    throw ScheduleError(fmt::format("get_symbol: '{}' must name one of the symbols, which are: {}.",
                                    name, join(names)));
  }
  return all[index_of(names, name)];
}

Blocks Schedule::get_child_blocks(const std::optional<BlockOrLoop>& parent) const {
  if (!parent) return map(child_blocks(func_.body), ref);
  const Site site = site_of(func_, "get_child_blocks", *parent);
  return map(child_blocks(make_seq(children(site.stmt()))), ref);
}

Blocks Schedule::get_output_blocks(const std::optional<BlockRef>& scope) const {
  const Stmt body =
      scope ? make_seq(children(Site(func_, "get_output_blocks", *scope).stmt())) : func_.body;
  const std::vector<Buffer> outputs = buffers_written(body);
  const auto is_output = [&](const Stmt& block) {
    return overlap(buffers_written(block), outputs);
  };
  return map(filter(child_blocks(body), is_output), ref);
}

}  // namespace tw

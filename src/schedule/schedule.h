#pragma once

// Checked rewrites of a function's loops. Each primitive checks first and rewrites second, so a
// refusal (a ScheduleError) changes nothing. Names and arguments are those of TVM's TensorIR.

#include <functional>

#include "ir/stmt.h"

namespace tw {

/// Handles stay valid until a primitive consumes what they name.
struct BlockRef {
  int64_t id = 0;
  friend bool operator==(const BlockRef&, const BlockRef&) = default;
};

struct LoopRef {
  Var var;
  friend bool operator==(const LoopRef&, const LoopRef&) = default;
};

using Loops = std::vector<LoopRef>;

/// New indices as a function of old ones.
using IndexMap = std::function<Exprs(const Exprs&)>;

/// Copying a schedule is cheap, and the copy is independent.
class Schedule {
 public:
  explicit Schedule(Function func) : func_(std::move(func)) {}

  const Function& func() const { return func_; }

  // Queries: schedule.cpp.
  Block get(const BlockRef& block) const;
  For get(const LoopRef& loop) const;
  /// Every block, in program order.
  std::vector<BlockRef> get_blocks() const;
  BlockRef get_block(const std::string& name) const;
  /// The loops between the block and its parent block, outermost first.
  Loops get_loops(const BlockRef& block) const;
  std::vector<BlockRef> get_producers(const BlockRef& block) const;
  std::vector<BlockRef> get_consumers(const BlockRef& block) const;
  /// The buffers that the block reads, in order of first use, without those that it reduces into.
  std::vector<Buffer> reads(const BlockRef& block) const;

  // Loop structure: loops.cpp.
  /// At most one factor may be null; it is inferred.
  Loops split(const LoopRef& loop, const Exprs& factors);
  LoopRef fuse(const Loops& loops);
  void reorder(const Loops& order);

  // How a loop runs: loop_kinds.cpp.
  void parallel(const LoopRef& loop);
  void vectorize(const LoopRef& loop);
  void unroll(const LoopRef& loop);
  void annotate(const LoopRef& loop, const std::string& key, const Annotations::mapped_type& value);

  // Where a block is computed: placement.cpp.
  /// Also moves the block's buffer into the loop, so each iteration has its own.
  void compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops = false);
  void compute_inline(const BlockRef& block);

  // Staging buffers: caches.cpp. Each returns the block that copies.
  BlockRef cache_write(const BlockRef& block, size_t write_index, const std::string& scope);
  /// The cache is indexed by `index_map` of the block's axes.
  BlockRef reindex_cache_read(const BlockRef& block, size_t read_index, const std::string& scope,
                              const IndexMap& index_map);

  // Layouts: layouts.cpp.
  void transform_layout(const Buffer& buffer, const IndexMap& index_map);
  void transform_block_layout(const BlockRef& block, const IndexMap& index_map);
  void set_scope(const BlockRef& block, size_t write_index, const std::string& scope);

  // Reductions: reductions.cpp.
  /// Returns the new block that initialises.
  BlockRef decompose_reduction(const BlockRef& block, const LoopRef& loop);
  /// Returns the new block that computes one partial result per iteration of `loop`.
  BlockRef rfactor(const LoopRef& loop, int factor_axis);

 private:
  void replace(const Stmt& target, const Stmt& replacement);
  void set_kind(const Stmt& loop, LoopKind kind);

  Function func_;
};

}  // namespace tw

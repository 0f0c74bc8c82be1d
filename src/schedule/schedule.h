#pragma once

// Checked rewrites of a function's loops. Each primitive checks first and rewrites second, so a
// refusal (a ScheduleError) changes nothing. Names and arguments are those of TVM's TensorIR.

#include <functional>

#include "ir/stmt.h"
#include "support/error.h"

namespace tw {

/// A refused primitive. The message ends with the program, the culprit underlined.
class ScheduleError : public Error {
 public:
  using Error::Error;
  ScheduleError(const std::string& reason, Function func, Stmt culprit);

  /// The message without the program.
  const char* reason() const { return Error::what(); }
  const char* what() const noexcept override;

 private:
  /// Rules are refused often and need only the reason, so the program is printed on demand.
  struct Listing;
  std::shared_ptr<Listing> listing_;
};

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
using Blocks = std::vector<BlockRef>;
using BlockOrLoop = std::variant<BlockRef, LoopRef>;

/// New indices as a function of old ones. It is called once, on variables.
using IndexMap = std::function<Exprs(const Exprs&)>;

/// A position among the buffers that a block reads or writes.
struct BufferIndex {
  bool is_write = false;
  size_t index = 0;
};

/// Lets `tensorize` replace loops that do what `description` does by the body of `implementation`.
/// The two must take the same parameters. Replaces an earlier intrinsic of that name.
void register_intrinsic(const std::string& name, const Function& description,
                        const Function& implementation);

struct PrimitiveCall;
struct TraceStep;

/// Copying a schedule is cheap, and the copy is independent.
/// A reduction whose symbolic extent turns out to be zero leaves its output unspecified.
class Schedule {
 public:
  explicit Schedule(Function func) : func_(std::move(func)) {}

  const Function& func() const { return func_; }
  /// Python that repeats the accepted primitives on `sch`, a schedule of the original function.
  std::string trace() const;

  // Queries: schedule.cpp.
  Block get(const BlockRef& block) const;
  For get(const LoopRef& loop) const;
  /// Every block, in program order.
  Blocks get_blocks() const;
  BlockRef get_block(const std::string& name) const;
  /// The loops between the block and its parent block, outermost first.
  Loops get_loops(const BlockRef& block) const;
  /// The loops in the block's body, parents first.
  Loops get_inner_loops(const BlockRef& block) const;
  /// The outermost blocks inside `parent`, or in the function.
  Blocks get_child_blocks(const std::optional<BlockOrLoop>& parent = {}) const;
  /// The child blocks that write a buffer which outlives `scope`, or the function.
  Blocks get_output_blocks(const std::optional<BlockRef>& scope = {}) const;
  Blocks get_producers(const BlockRef& block) const;
  Blocks get_consumers(const BlockRef& block) const;
  /// The buffers that the block reads, in order of first use, without those that it reduces into.
  std::vector<Buffer> reads(const BlockRef& block) const;
  std::vector<Buffer> writes(const BlockRef& block) const;
  /// The position of the buffer called `name`, among the block's writes if it is one of them.
  BufferIndex find_buffer(const BlockRef& block, const std::string& name) const;
  /// A symbolic size or scalar parameter, for use in factors and index maps.
  Var get_symbol(const std::string& name) const;

  /// Rewrites ordinary loops, and blocks that are no stages, as nests of one block each: see
  /// infer/passes.h. Handles of what it rewrites become invalid. It never refuses.
  void infer_blocks();

  // Loop structure: loops.cpp and partition.cpp. Without `preserve_unit_iters`, the variables of
  // loops that run once leave the bindings.
  /// At most one factor may be null; it is inferred. `disable_predication` refuses a split that
  /// needs a guard.
  Loops split(const LoopRef& loop, const Exprs& factors, bool preserve_unit_iters = true,
              bool disable_predication = false);
  LoopRef fuse(const Loops& loops, bool preserve_unit_iters = true);
  void reorder(const Loops& order);
  LoopRef add_unit_loop(const BlockOrLoop& target);
  /// Consecutive loops of these lengths. A null length takes the rest, which otherwise comes last.
  Loops loop_partition(const LoopRef& loop, const Exprs& factors, bool preserve_unit_iters = true);

  // How a loop runs: loop_kinds.cpp.
  void parallel(const LoopRef& loop);
  void vectorize(const LoopRef& loop);
  void unroll(const LoopRef& loop);
  void bind(const LoopRef& loop, const std::string& thread_axis);
  /// Replaces the value of an existing key.
  void annotate(const BlockOrLoop& target, const std::string& key,
                const Annotations::mapped_type& value);
  void annotate(const LoopRef& loop, const std::string& key,
                const Annotations::mapped_type& value) {
    annotate(BlockOrLoop(loop), key, value);
  }
  void unannotate(const BlockOrLoop& target, const std::string& key);

  // Where a block is computed: placement.cpp and inlining.cpp. `index` is the block's position
  // among the statements of the loop: -1 is the last that is legal, and -2 the first.
  /// Also moves the block's buffer into the loop, so each iteration has its own.
  void compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops = false,
                  int index = -1);
  /// Also moves into the loop each temporary that the block reads and nothing outside it needs.
  void reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                          bool preserve_unit_loops = false, int index = -1);
  void compute_inline(const BlockRef& block);
  void reverse_compute_inline(const BlockRef& block);

  // Staging buffers: caches.cpp. Each returns the block that copies.
  /// The cache serves `consumer_blocks`, or else every reader that sees the same contents.
  BlockRef cache_read(const BlockRef& block, size_t read_index, const std::string& scope,
                      const Blocks& consumer_blocks = {});
  /// `consumer_blocks` read the cache; other readers read the copy.
  BlockRef cache_write(const BlockRef& block, size_t write_index, const std::string& scope,
                       const Blocks& consumer_blocks = {});
  /// The cache is indexed by `index_map` of the block's axes.
  BlockRef reindex_cache_read(const BlockRef& block, size_t read_index, const std::string& scope,
                              const IndexMap& index_map);
  /// Stages an input that the block reads as `if_then_else(in range, input[...], constant)` in a
  /// padded buffer, so that the block needs no test. In cache_padding.cpp.
  BlockRef cache_padding(const BlockRef& block, size_t read_index);
  /// Stages what the block works out from each element of an input alone, such as a cast or a
  /// scale. In cache_work.cpp.
  BlockRef cache_work(const BlockRef& block, size_t read_index);
  /// Stages the whole factor of a sum of products that reads this buffer, such as a dequantised
  /// weight. The cache is indexed by `index_map` of the block's axes.
  BlockRef cache_factor(const BlockRef& block, size_t read_index, const IndexMap& index_map);

  /// Turns a sum of products of 8- or 16-bit integers into one of the operation called `dot`, which
  /// takes `terms` of them at once. The buffer at `read_index` is packed into words, and the other
  /// operand is staged if need be. In group_products.cpp.
  void group_products(const BlockRef& block, size_t read_index, const std::string& dot,
                      int64_t terms);

  // Layouts: layouts.cpp.
  /// Gaps in a buffer that the function writes are filled with the constant `pad_value`, if given.
  void transform_layout(const BlockRef& block, const BufferIndex& buffer, const IndexMap& index_map,
                        const Expr& pad_value = {});
  void transform_layout(const Buffer& buffer, const IndexMap& index_map);
  void transform_block_layout(const BlockRef& block, const IndexMap& index_map);
  void set_scope(const BlockRef& block, size_t write_index, const std::string& scope);
  /// Pads the buffer's shape until the stride of `axis` is `offset` modulo `factor`.
  void storage_align(const BlockRef& block, size_t write_index, int axis, int64_t factor,
                     int64_t offset);

  // Splitting a block in two: decompose.cpp and rfactor.cpp.
  /// Returns the new block that initialises.
  BlockRef decompose_reduction(const BlockRef& block, const LoopRef& loop);
  /// Returns the new block that fills with the constant.
  BlockRef decompose_padding(const BlockRef& block, const LoopRef& loop);
  /// Returns the new block that computes one partial result per iteration of `loop`.
  /// With `mask_tail`, the guard of an uneven split moves into the terms, so that the block covers
  /// its whole domain.
  BlockRef rfactor(const LoopRef& loop, int factor_axis, bool mask_tail = false);
  /// For a plain loop that only reduces, whatever its bounds: `lanes` partial results take turns,
  /// and the terms left over follow in order. Returns the loop over those. In interleave.cpp.
  LoopRef interleave_reduction(const LoopRef& loop, int64_t lanes);

  // Tiles: pad_einsum.cpp, blockize.cpp and tensorize.cpp.
  /// Rounds the extent of each axis up to a multiple of its entry in `padding`.
  void pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding);
  BlockRef blockize(const LoopRef& loop, bool preserve_unit_iters = true);
  BlockRef blockize(const Blocks& blocks);
  void tensorize(const BlockOrLoop& target, const std::string& intrinsic,
                 bool preserve_unit_iters = true);

 private:
  /// The last act of every primitive, and the only one that changes the schedule.
  void commit(Function next, PrimitiveCall call);
  void commit(const Stmt& target, const Stmt& replacement, PrimitiveCall call);

  Function func_;
  std::shared_ptr<const TraceStep> last_step_;
};

}  // namespace tw

#pragma once

// Tilewright's C++ interface for kernels and schedules. It mirrors the Python one, whose manual
// describes each primitive.

#include <functional>
#include <string_view>
#include <variant>

#include "tilewright/tilewright.h"

#pragma GCC visibility push(default)

namespace tilewright {

/// A refused primitive. The schedule is as it was.
class ScheduleError : public Error {
 public:
  using Error::Error;
};

PrimFunc parse(std::string_view text);
/// Ignores names and declared regions.
bool structural_equal(const PrimFunc& a, const PrimFunc& b);
/// The function as "llvm", "asm", "opencl", "cuda", "metal" or "wgsl".
std::string emit(const PrimFunc& func, std::string_view target);

/// One argument per parameter, outputs included.
using Arguments = std::vector<std::variant<Array, std::int64_t, double>>;

/// Runs slowly and strictly: an access out of bounds, or a read of an unwritten temporary, throws.
void interpret(const PrimFunc& func, const Arguments& arguments);

/// A compiled function. Copies share it, and several threads may call it at once.
class Kernel : public detail::Handle {
 public:
  void operator()(const Arguments& arguments) const;
  /// What the rules chose and refused for each kernel, and any warning of heavy scalar work.
  std::string explain() const;
  void export_to(const std::filesystem::path& folder, const ExportOptions& options = {}) const;
};

/// The kernel in an exported folder. This runs the folder's code.
Kernel load_kernel(const std::filesystem::path& folder, std::optional<int> threads = {});

class BlockRef : public detail::Handle {};
class LoopRef : public detail::Handle {};
using Blocks = std::vector<BlockRef>;
using Loops = std::vector<LoopRef>;
using BlockOrLoop = std::variant<BlockRef, LoopRef>;

/// A whole number, or an expression in sizes or in the arguments of an index map.
class Index : public detail::Handle {
 public:
  Index(std::int64_t value);  // NOLINT(google-explicit-constructor)
};

Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator*(const Index& a, const Index& b);
/// These two round down.
Index operator/(const Index& a, const Index& b);
Index operator%(const Index& a, const Index& b);

/// One that is left out is inferred.
using Factors = std::vector<std::optional<Index>>;
using IndexMap = std::function<std::vector<Index>(const std::vector<Index>&)>;

/// Makes an intrinsic available to `Schedule::tensorize`.
void register_intrinsic(const std::string& name, const PrimFunc& description,
                        const PrimFunc& implementation);

/// Copies share their state; `copy` gives an independent one.
class Schedule : public detail::Handle {
 public:
  explicit Schedule(const PrimFunc& func);
  Schedule copy() const;
  PrimFunc func() const;
  /// The primitives so far, as Python that replays them.
  std::string trace() const;

  BlockRef get_block(const std::string& name) const;
  Blocks get_blocks() const;
  Index get_symbol(const std::string& name) const;
  Loops get_loops(const BlockRef& block) const;
  Loops get_inner_loops(const BlockRef& block) const;
  Blocks get_child_blocks(const std::optional<BlockOrLoop>& parent = {}) const;
  Blocks get_output_blocks(const std::optional<BlockRef>& scope = {}) const;
  Blocks get_producers(const BlockRef& block) const;
  Blocks get_consumers(const BlockRef& block) const;

  Loops split(const LoopRef& loop, const Factors& factors, bool preserve_unit_iters = true);
  LoopRef fuse(const Loops& loops, bool preserve_unit_iters = true);
  void reorder(const Loops& loops);
  LoopRef add_unit_loop(const BlockOrLoop& target);
  Loops loop_partition(const LoopRef& loop, const Factors& factors,
                       bool preserve_unit_iters = true);
  void parallel(const LoopRef& loop);
  void vectorize(const LoopRef& loop);
  void unroll(const LoopRef& loop);
  void bind(const LoopRef& loop, const std::string& thread_axis);
  void annotate(const BlockOrLoop& target, const std::string& key,
                const std::variant<std::int64_t, std::string>& value);
  void unannotate(const BlockOrLoop& target, const std::string& key);

  void compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops = false,
                  int index = -1);
  void reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                          bool preserve_unit_loops = false, int index = -1);
  void compute_inline(const BlockRef& block);
  void reverse_compute_inline(const BlockRef& block);

  BlockRef cache_read(const BlockRef& block, std::size_t read_index, const std::string& scope,
                      const Blocks& consumers = {});
  BlockRef cache_write(const BlockRef& block, std::size_t write_index, const std::string& scope,
                       const Blocks& consumers = {});
  BlockRef reindex_cache_read(const BlockRef& block, std::size_t read_index,
                              const std::string& scope, const IndexMap& index_map);
  BlockRef cache_padding(const BlockRef& block, std::size_t read_index);
  BlockRef cache_work(const BlockRef& block, std::size_t read_index);
  BlockRef cache_factor(const BlockRef& block, std::size_t read_index, const IndexMap& index_map);
  void group_products(const BlockRef& block, std::size_t read_index, const std::string& dot,
                      std::int64_t terms);
  LoopRef interleave_reduction(const LoopRef& loop, std::int64_t lanes);
  void infer_blocks();
  void transform_layout(const BlockRef& block, const std::string& buffer, const IndexMap& index_map,
                        std::optional<double> pad_value = {});
  void transform_block_layout(const BlockRef& block, const IndexMap& index_map);
  void set_scope(const BlockRef& block, std::size_t write_index, const std::string& scope);
  void storage_align(const BlockRef& block, std::size_t write_index, int axis, std::int64_t factor,
                     std::int64_t offset);

  BlockRef decompose_reduction(const BlockRef& block, const LoopRef& loop);
  BlockRef decompose_padding(const BlockRef& block, const LoopRef& loop);
  BlockRef rfactor(const LoopRef& loop, int factor_axis, bool mask_tail = false);
  void pad_einsum(const BlockRef& block, const std::vector<std::int64_t>& padding);
  BlockRef blockize(const LoopRef& loop, bool preserve_unit_iters = true);
  BlockRef blockize(const Blocks& blocks);
  void tensorize(const BlockOrLoop& target, const std::string& intrinsic,
                 bool preserve_unit_iters = true);
};

/// The schedule that the rules choose, to read or to carry on from.
Schedule auto_schedule(const PrimFunc& func, const Options& options = {});

/// `constants` are packed now, and leave the kernel's signature.
/// Rules schedule the function, unless it has parallel, vectorized or unrolled loops of its own.
Kernel compile(const PrimFunc& func, const Options& options = {},
               const std::vector<NamedArray>& constants = {});
/// Compiles exactly what is scheduled.
Kernel compile(const Schedule& schedule, const Options& options = {},
               const std::vector<NamedArray>& constants = {});

}  // namespace tilewright

#pragma GCC visibility pop

#pragma once

// The passes of `lower_for_gpu`, in order. Each has a file of the same name.

#include "lower/gpu/launch.h"
#include "lower/lower.h"
#include "support/error.h"
#include "target/gpu.h"

namespace tw {

/// The threads of one block.
struct ThreadGroup {
  std::array<int64_t, 3> size = {1, 1, 1};
  /// The variable that all loops bound to an axis come to share.
  std::array<Var, 3> index;
};

/// Arrays in the device's memory that a kernel's caller must provide.
class Workspace {
 public:
  /// A flat array that stands in for `buffer`, and holds `size` elements in every step of `loops`.
  Buffer add(const Buffer& buffer, const Expr& size, const std::vector<For>& loops);

  std::vector<Buffer> buffers;
};

/// Moves each local or shared temporary into the innermost statement that can own it.
Stmt sink_temporaries(const Stmt& body);

using LaunchMaker = std::function<Stmt(const Stmt& nest, const std::vector<For>& host_loops)>;

/// Calls `make` on each part that can be one launch. The loops of its grid then come first, and
/// have no other block loop inside. Temporaries that outlive a launch move to the workspace.
Stmt split_launches(const Stmt& body, const Gpu& gpu, Workspace& workspace,
                    const LaunchMaker& make);

/// Where threads share a reduction, gives each a partial result and then combines those.
Stmt reduce_across_threads(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu);

/// The scope of a shared temporary that has one copy, though it is allocated inside thread loops.
inline constexpr const char* kCommonScope = "common";

/// Finds the statements inside thread loops that fill a shared temporary alike for all threads.
/// Each is wrapped in a block, which the threads run together on one copy of the temporary.
Stmt share_fills(const Stmt& nest);

/// Keeps the shared operands of tensor cores in their own narrow type.
Stmt pack_operands(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu);

/// Gives each temporary its memory: registers, shared memory, or a slice of the workspace.
/// The shared ones are returned in `shared` and no longer allocated.
Stmt place_temporaries(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu,
                       const std::vector<For>& host_loops, Workspace& workspace,
                       std::vector<Buffer>& shared);

/// Removes the thread loops. Barriers keep their order, in control flow that all threads follow.
Stmt distribute_threads(const Stmt& body, const ThreadGroup& group);

/// Fetches the next step's tiles during this one's arithmetic. It may replace some of `shared`.
Stmt prefetch_tiles(const Stmt& body, const Gpu& gpu, std::vector<Buffer>& shared);

/// Makes one instruction of a short loop that copies between aligned places.
Stmt move_vectors(const Stmt& body, const Gpu& gpu);

/// Gives each marked product a second form, in tensor cores' instructions.
Stmt use_tensor_cores(const Stmt& body, const ThreadGroup& group, const Gpu& gpu);

/// A name that the source gave to an index.
struct IndexName {
  std::string name;
  Expr value;
};

/// Tests once what neighbouring statements, or all steps of a loop, test alike.
Stmt merge_guards(const Stmt& body);

/// For the reader: makes locals of named indices and of repeated values.
Stmt name_values(const Stmt& body, const std::vector<IndexName>& names);

/// The runs in which a flat array of weights is bound. None if it fits one binding.
std::map<Buffer, ParameterPart> parts_to_bind(const Buffer& weights, const Gpu& gpu);
/// Makes each load of a whole pick among its parts.
Stmt read_parts(const Stmt& nest, const std::map<Buffer, ParameterPart>& parts);

/// If the launch takes more arrays than the GPU can bind, some are first copied into one.
Stmt limit_bindings(const Stmt& launch, const Gpu& gpu, const std::vector<For>& host_loops,
                    Workspace& workspace, const LaunchMaker& make);

/// A parallel loop as blocks of threads.
Stmt spread_over_grid(const For& loop);

}  // namespace tw

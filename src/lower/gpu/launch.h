#pragma once

// What `lower_for_gpu` leaves for a back end. It is still loop IR: on the host there are sequences,
// serial loops and branches, and each block among them is one launch.

#include <array>
#include <functional>

#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace tw {

/// One grid of threads, which all run the same body.
struct Launch {
  explicit Launch(const Block& block);

  /// That of the last block that it was made from.
  std::string name;
  /// Arrays are in the order x, y, z. A variable is null along an axis that is not used.
  std::array<Var, 3> block_index;
  std::array<Var, 3> thread_index;
  /// If one is not positive, nothing is launched.
  std::array<Expr, 3> blocks = {1, 1, 1};
  std::array<int64_t, 3> threads = {1, 1, 1};
  std::vector<Buffer> shared;
  /// What it allocates itself is private to a thread, and has a constant size.
  Stmt body;
  /// The flat arrays in the device's memory that it uses, and those of them that it writes.
  std::vector<Buffer> buffers;
  std::vector<Buffer> written;
  std::vector<Var> scalars;

  /// What is known where the body starts.
  Analyzer context() const;
  /// Expressions of sizes alone. If they all fit in some integer type, so does every bounded index.
  Exprs index_bounds() const;
};

/// Whether `e` is an index whose size follows from those of the loops. Other int64s are data.
bool is_bounded_index(const Expr& e);

/// Waits for all threads of the block, and makes their writes to shared memory visible.
Stmt make_barrier(bool covers_device_memory);
bool is_barrier(const Stmt& stmt);
bool covers_device_memory(const Block& barrier);

/// The key on a loop whose body is a Let. In step `i` of `n`, the Let takes its value from the
/// thread that is `2 ^ (n - 1 - i)` lanes further on.
inline constexpr const char* kShuffle = "shuffle_down";

/// The key on a block whose one store stands for a call of an instruction. That is given the
/// address of the store's place, and then of each element that its value loads.
inline constexpr const char* kInstruction = "instruction";
Stmt make_instruction(std::string name, const Expr& place, const Exprs& operands);
/// The key on a block that is only for GPUs with tensor cores if it is 1, and for the rest if 0.
inline constexpr const char* kHasTensorCores = "has_tensor_cores";

/// The axis, from 0 for x, along which the loop is bound to threads, or to blocks.
std::optional<size_t> thread_axis(const For& loop);
std::optional<size_t> block_axis(const For& loop);
bool has_loop(const Stmt& stmt, const std::function<bool(const For&)>& is_wanted);

int64_t bytes_on_chip(const Buffer& buffer);

}  // namespace tw

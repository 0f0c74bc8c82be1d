#pragma once

// Runs compiled plans inside this process.

#include <array>
#include <exception>
#include <span>

#include "execute/model.h"
#include "runtime/abi.h"
#include "runtime/arena.h"
#include "runtime/pool.h"

namespace tw {

/// One pool per size, shared by all models, so that their idle threads do not compete.
std::shared_ptr<TwPool> shared_pool(int threads);

/// While this lives, the calls of this thread run on the team's threads, and not on a pool.
class BorrowedTeam {
 public:
  /// Null borrows none.
  explicit BorrowedTeam(const TwTeam* team);
  BorrowedTeam(const BorrowedTeam&) = delete;
  BorrowedTeam& operator=(const BorrowedTeam&) = delete;
  ~BorrowedTeam();

 private:
  const TwTeam* before_;
};

/// Fails unless the array can take the output, now that its shape is known.
void check_output(const Buffer& declared, std::span<const int64_t> shape, const Tensor& output);

/// The memory of one call at a time. It keeps what it has allocated for the next call.
class CallContext : private TwContext {
 public:
  CallContext(std::shared_ptr<TwPool> pool, int threads);
  CallContext(const CallContext&) = delete;
  CallContext& operator=(const CallContext&) = delete;
  ~CallContext() { tw_arena_release(&arena_); }

  /// The next call's inputs.
  std::vector<TwTensor> inputs;

  /// Each of `outputs` that has no data is allocated; the others must have the right shape.
  /// `progress`, if given, gets the time at which each kernel starts.
  void call(TwEntry entry, void* weights, std::span<const Buffer> declared = {},
            std::span<Tensor> outputs = {}, Trace* progress = nullptr);

 private:
  void* provide_output(size_t index, const int64_t* dims);
  Tensor new_output(size_t index, DType type, Dims dims);
  /// No exception may pass through compiled code, so one is held until the call returns.
  template <class F>
  static void* guarded(TwContext* context, const F& work);

  std::shared_ptr<TwPool> pool_;
  TwArena arena_ = {};
  /// The memory of the latest results, by output.
  std::vector<std::array<std::shared_ptr<Tensor>, 2>> recent_;
  std::span<const Buffer> declared_;
  std::span<Tensor> outputs_;
  Trace* trace_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace tw

#include "execute/host.h"

#include <mutex>
#include <utility>

#include "plan/arguments.h"
#include "support/error.h"
#include "support/progress.h"

namespace tw {
namespace {

thread_local const TwTeam* borrowed_team = nullptr;

}  // namespace

BorrowedTeam::BorrowedTeam(const TwTeam* team) : before_(std::exchange(borrowed_team, team)) {}

BorrowedTeam::~BorrowedTeam() { borrowed_team = before_; }

std::shared_ptr<TwPool> shared_pool(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<TwPool>> pools;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<TwPool> pool = pools[threads].lock();
  if (!pool)
    pools[threads] = pool = std::shared_ptr<TwPool>(tw_pool_create(threads), tw_pool_destroy);
  if (!pool) fail("out of memory for a pool of {} threads", threads);
  return pool;
}

void check_output(const Buffer& declared, std::span<const int64_t> shape, const Tensor& output) {
  if (output.type() != declared->type || !std::ranges::equal(output.dims(), shape)) {
    fail("output '{}' is {} of shape {}, but the array given for it is {} of shape {}",
         declared->name, declared->type.name(), format_dims(shape), output.type().name(),
         format_dims(output.dims()));
  }
}

template <class F>
void* CallContext::guarded(TwContext* context, const F& work) {
  auto* self = static_cast<CallContext*>(context);
  try {
    return work(*self);
  } catch (...) {
    self->failure_ = std::current_exception();
    return nullptr;
  }
}

CallContext::CallContext(std::shared_ptr<TwPool> pool, int threads)
    : TwContext{}, pool_(std::move(pool)) {
  workers = threads;
  parallel_for = [](TwContext* context, TwTask task, const void* closure, int64_t count) {
    if (borrowed_team != nullptr)
      return tw_team_run(borrowed_team, context->workers, task, closure, count);
    tw_pool_run(static_cast<CallContext*>(context)->pool_.get(), task, closure, count);
  };
  reserve = [](TwContext* context, int64_t region, int64_t bytes) {
    return guarded(context, [&](CallContext& self) {
      void* memory = tw_arena_reserve(&self.arena_, region, bytes);
      if (memory == nullptr) fail("out of memory: this call needs {} bytes to work in", bytes);
      return memory;
    });
  };
  make_output = [](TwContext* context, int64_t index, const int64_t* dims) {
    return guarded(context, [&](CallContext& self) {
      return self.provide_output(static_cast<size_t>(index), dims);
    });
  };
  report = [](TwContext* context, const char* message, const int64_t* values) {
    guarded(context, [&](CallContext&) -> void* { throw Error(format_message(message, values)); });
  };
  report_guess = [](TwContext* context, uint64_t place, int64_t holds) {
    guarded(context, [&](CallContext& self) -> void* {
      try {
        std::rethrow_exception(self.failure_);
      } catch (const Error& error) {
        throw WrongGuess(error.what(), {place, holds != 0});
      }
    });
  };
  should_stop = [](TwContext* context) -> int64_t {
    return guarded(context, [](CallContext& self) {
             allow_interruption();
             return &self;
           }) == nullptr;
  };
}

/// Reuses the memory of a result that the caller has dropped, since fresh pages cost more to fault
/// in than to fill. Two are kept, as a caller often holds one result while asking for the next.
Tensor CallContext::new_output(size_t index, DType type, Dims dims) {
  const int64_t bytes = checked_byte_size(type, dims);
  recent_.resize(declared_.size());
  auto& [latest, older] = recent_[index];
  const auto is_reusable = [&](const std::shared_ptr<Tensor>& block) {
    return block.use_count() == 1 && block->size() >= bytes && block->size() <= 2 * bytes;
  };
  if (!is_reusable(latest)) {
    std::swap(latest, older);
    if (!is_reusable(latest))
      latest = std::make_shared<Tensor>(Tensor::uninitialized(kUInt8, {bytes}));
  }
  // Taking a reference and dropping it orders our writes after the last reader's reads.
  std::shared_ptr<Tensor>(latest).reset();
  return {type, std::move(dims), latest->data(), latest};
}

void* CallContext::provide_output(size_t index, const int64_t* dims) {
  const Buffer& declared = declared_[index];
  const std::span shape(dims, declared.rank());
  Tensor& output = outputs_[index];
  if (output.data() == nullptr)
    output = new_output(index, declared->type, {shape.begin(), shape.end()});
  check_output(declared, shape, output);
  return output.data();
}

void CallContext::call(TwEntry entry, void* weights, std::span<const Buffer> declared,
                       std::span<Tensor> outputs, Trace* progress) {
  const auto record = [](TwContext* context, int64_t tag) {
    guarded(context, [&](CallContext& self) {
      self.trace_->start_kernel(tag);
      return &self;
    });
  };
  declared_ = declared;
  outputs_ = outputs;
  trace_ = progress;
  trace = progress != nullptr ? +record : nullptr;
  stage = progress != nullptr ? &progress->stage : nullptr;
  entry(this, inputs.data(), weights);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

}  // namespace tw

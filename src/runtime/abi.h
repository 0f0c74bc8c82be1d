#pragma once

// The contract between compiled code and whatever hosts it. Compiled code calls nothing but the
// functions in its context. The layout is plain C.

#include <cstdint>

extern "C" {

struct TwContext;

/// A dense row-major argument.
struct TwTensor {
  void* data;
  const std::int64_t* dims;
};

/// Runs iterations `begin` up to `end` of a parallel loop. No two tasks of one loop that run at the
/// same time have the same `worker`.
using TwTask = void (*)(const void* closure, std::int64_t begin, std::int64_t end,
                        std::int64_t worker);

/// One call's view of its host. Every field is eight bytes wide.
struct TwContext {
  /// Returns when all `count` iterations are done.
  void (*parallel_for)(TwContext* context, TwTask task, const void* closure, std::int64_t count);
  /// Memory aligned to 64 bytes, valid until the same region is reserved again, which keeps the
  /// content but may move it. Null on failure.
  void* (*reserve)(TwContext* context, std::int64_t region, std::int64_t bytes);
  /// Memory for the output at `index`. Null on failure.
  void* (*make_output)(TwContext* context, std::int64_t index, const std::int64_t* dims);
  /// Says why the call is about to fail. Each "{}" in `message` stands for the next of `values`.
  void (*report)(TwContext* context, const char* message, const std::int64_t* values);
  /// If not null, is called before each kernel with the tag of the call.
  void (*trace)(TwContext* context, std::int64_t call);
  /// One more than the highest `worker` that `parallel_for` may pass.
  std::int64_t workers;
  /// If not null, is called every few kernels, and in each loop. Anything but 0 ends the call.
  std::int64_t (*should_stop)(TwContext* context);
  /// If not null, is called after `report` where the cause is a wrong guess of the compiler's.
  void (*report_guess)(TwContext* context, std::uint64_t place, std::int64_t holds);
  /// If not null, the first worker writes there which stage of its kernel it enters.
  std::int64_t* stage;
};

/// A compiled plan. Returns 0 on success.
using TwEntry = std::int32_t (*)(TwContext* context, const TwTensor* inputs, void* weights);

}  // extern "C"

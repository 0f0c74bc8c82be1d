#pragma once

// A GPU's driver, which is opened at run time.

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/digest.h"
#include "target/gpu.h"

namespace tw {

/// Some bytes of one allocation.
struct DeviceSpan {
  void* memory = nullptr;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// A scalar in the low bytes.
struct DeviceScalar {
  std::uint64_t bits = 0;
  std::size_t bytes = 0;
};

struct DeviceLaunch {
  void* kernel = nullptr;
  std::vector<DeviceSpan> buffers;
  std::vector<DeviceScalar> scalars;
  std::array<std::int64_t, 3> blocks;
  std::array<std::int64_t, 3> threads;
};

/// Gives what `make` gave earlier for the same key, or else calls it.
using ImageCache =
    std::function<std::string(const Digest& key, const std::function<std::string()>& make)>;

/// A stream of CUDA, by its handle.
using Stream = std::uintptr_t;
/// What CUDA and DLPack both call the default stream.
inline constexpr Stream kDefaultStream = 1;

/// If this is set, the thread's commands to CUDA go there, and a call does not wait for its
/// kernels.
std::optional<Stream>& callers_stream();

/// Makes a stream wait for some earlier commands.
using Fence = std::function<void(Stream)>;

/// Commands run in the order in which they are given. Any thread may give them, but one kernel is
/// launched by one thread at a time. Every failure is an Error.
class Device {
 public:
  /// Freed when the last copy goes.
  using Handle = std::shared_ptr<void>;

  /// The process's one device for this language. Fails, saying what is missing, if there is none.
  static Device& open(const Gpu& gpu);

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// What the language promises, changed to what this device has.
  virtual Gpu refine(Gpu promised) const = 0;
  /// Its number among CUDA's devices, if it is one.
  virtual std::optional<int> cuda_ordinal() const { return std::nullopt; }

  /// Returns the kernels of these names. Some drivers need care with code that `is_intricate`: it
  /// has a loop in which threads both wait for each other and part ways alike in every step.
  virtual std::vector<Handle> compile(const std::string& source,
                                      const std::vector<std::string>& names, bool is_intricate,
                                      const ImageCache& cache) = 0;
  virtual Handle allocate(std::int64_t bytes) = 0;
  /// These two are done with the host's memory when they return.
  virtual void write(const DeviceSpan& to, const void* from) = 0;
  virtual void read(const DeviceSpan& from, void* to) = 0;
  virtual void copy(const DeviceSpan& from, const DeviceSpan& to) = 0;
  virtual void clear(const DeviceSpan& span) = 0;
  /// Whether a launch can take an array that starts there.
  virtual bool can_bind(const DeviceSpan& span) const = 0;
  virtual void launch(const DeviceLaunch& launch) = 0;
  /// Gives a function that makes these launches again, as quickly as the driver can.
  virtual std::function<void()> record(std::vector<DeviceLaunch> launches);
  /// Waits for all commands so far.
  virtual void finish() = 0;
  /// For the commands so far. A device without streams waits now, and gives none.
  virtual Fence fence();
};

}  // namespace tw

#pragma once

// What a plan came to in one call. The next call with the same sizes and addresses repeats that,
// without working out a formula. Where the plan read an element, such as a count or the verdict of
// a check, the recording holds only if that element is the same again.

#include "execute/gpu/resident.h"

namespace tw {

struct Reading {
  /// The input on the host that it comes from, if any. The span then has only its offset there.
  std::optional<size_t> input;
  DeviceSpan span;
  uint64_t bits = 0;
};

/// Launches, and then perhaps a wait for one of their results.
struct LaunchRun {
  std::vector<DeviceLaunch> launches;
  std::optional<Reading> reading;
  /// Made when it is first repeated.
  std::function<void()> replay;
};

struct RecordedOutput {
  DType type;
  Dims dims;
  DeviceSpan span;
  /// If it stays on the device, and the caller gave no array for it.
  std::shared_ptr<ResultBlock> block;
};

struct Recording {
  std::vector<int64_t> key;
  int64_t generation = 0;
  /// False if the call did more than launch, such as move memory.
  bool is_whole = true;
  std::vector<Reading> host_readings;
  /// By input. Those that a kernel writes come back.
  std::map<size_t, DeviceSpan> sent;
  std::map<size_t, DeviceSpan> fetched;
  std::vector<LaunchRun> runs = {{}};
  std::map<size_t, RecordedOutput> outputs;
};

/// How far a call got before it differed from its recording.
struct Departure {
  const Recording* from = nullptr;
  size_t launches = 0;
  std::vector<uint64_t> readings;
};

/// The sizes of a call's arrays, and the addresses of those on the device.
std::vector<int64_t> key_of(const DeviceCall& call);

/// For a call of the same key: whether the recording can start.
bool can_replay(const Recording& recording, Device& device, const DeviceCall& call);

/// Nothing if it has done the whole call.
std::optional<Departure> replay(Recording& recording, Device& device, const DeviceCall& call);

/// The end of any call: brings back what the caller wants on the host.
void deliver(const Recording& recording, Device& device, const DeviceCall& call);

uint64_t read_bits(const Reading& reading, Device& device, const DeviceCall& call);

}  // namespace tw

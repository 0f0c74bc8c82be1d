#pragma once

#include <list>

#include "device/device.h"
#include "execute/model.h"
#include "program/program.h"

namespace tw {

/// One allocation, which lasts from call to call.
struct Storage {
  Device::Handle memory;
  int64_t capacity = 0;
};

/// The memory of an output that stays on the device. It is used again once the caller lets it go.
struct ResultBlock {
  Storage storage;
  std::weak_ptr<const void> user;

  Tensor lend(DType type, Dims dims);
};

struct DeviceCall {
  std::span<const TensorView> inputs;
  std::span<Tensor> outputs;
  bool are_outputs_on_device = false;
  Trace* trace = nullptr;
};

/// What a model keeps on its device.
struct Resident {
  Device& device;
  DeviceProgram program;
  std::vector<Device::Handle> kernels;
  std::map<std::pair<Home, int64_t>, Storage> storages;
  /// For the arrays of a launch that cannot be bound where they are, by their positions.
  std::map<size_t, Storage> stand_ins;
  std::list<std::shared_ptr<ResultBlock>> blocks;
  /// Counts the times that a storage has moved.
  int64_t generation = 0;

  void grow(Storage& storage, int64_t bytes, bool keeps_content);
  /// One of just this size that nobody uses.
  std::shared_ptr<ResultBlock> spare_block(int64_t bytes);
};

}  // namespace tw

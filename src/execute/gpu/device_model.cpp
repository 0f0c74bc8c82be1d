#include "execute/gpu/device_model.h"

#include <mutex>
#include <utility>

#include "execute/gpu/plan_walker.h"
#include "plan/memory.h"

namespace tw {
namespace {

constexpr size_t kKeptRecordings = 16;

class DeviceModel : public Model {
 public:
  DeviceModel(const Program& whole, const Gpu& gpu, const ImageCache& cache)
      : Model(whole.interface), gpu_(gpu), resident_{Device::open(gpu), whole.device.value()} {
    Device& device = resident_.device;
    const DeviceProgram& program = resident_.program;
    if (!program.kernels.empty()) {
      resident_.kernels =
          device.compile(program.source, map(program.kernels, std::mem_fn(&DeviceKernel::name)),
                         program.is_intricate, cache);
    }
    for (const Step& step : program.plan.steps) {
      const auto* place = std::get_if<Place>(&step.form);
      if (place == nullptr || place->home != Home::Weights) continue;
      const int64_t offset = place->offset.as_int().value();
      const int64_t bytes = byte_size(place->buffer).as_int().value();
      Storage& storage = resident_.storages[{Home::Weights, offset}];
      resident_.grow(storage, bytes, false);
      if (bytes > 0) device.write({storage.memory.get(), 0, bytes}, whole.weights.data() + offset);
    }
    device.finish();
  }

  Device* device() const override { return &resident_.device; }

 private:
  void execute(std::span<const TensorView> inputs, std::span<Tensor> outputs,
               Trace* trace) const override {
    const DeviceCall call{inputs, outputs, are_outputs_on_device(inputs), trace};
    // This fails in a forked process, where the driver would hang.
    Device& device = Device::open(gpu_);
    const std::scoped_lock lock(mutex_);
    // The last call may still be using the working memory, on another stream.
    if (last_call_) std::exchange(last_call_, {})(callers_stream().value_or(kDefaultStream));
    try {
      queue(call, device);
    } catch (...) {
      device.finish();
      throw;
    }
    if (callers_stream() && trace == nullptr) {
      last_call_ = device.fence();
    } else {
      device.finish();
    }
  }

  void queue(const DeviceCall& call, Device& device) const {
    recordings_.remove_if(
        [&](const Recording& each) { return each.generation != resident_.generation; });
    std::vector<int64_t> key = key_of(call);
    const auto found = std::ranges::find_if(recordings_, [&](const Recording& each) {
      return call.trace == nullptr && each.key == key && can_replay(each, device, call);
    });
    std::optional<Departure> departure = Departure();
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
      departure = replay(*found, device, call);
    }
    if (!departure) return;
    Recording recording = walk_plan(resident_, call, *departure);
    // A plan that has gone another way once is likely to do so again, so it is not kept twice.
    if (departure->from != nullptr) recordings_.pop_front();
    if (!recording.is_whole || call.trace != nullptr) return;
    recording.key = std::move(key);
    recordings_.push_front(std::move(recording));
    if (recordings_.size() > kKeptRecordings) recordings_.pop_back();
  }

  const Gpu& gpu_;
  mutable std::mutex mutex_;
  mutable Resident resident_;
  mutable Fence last_call_;
  /// The latest first.
  mutable std::list<Recording> recordings_;
};

}  // namespace

std::shared_ptr<Model> load_on_device(const Program& program, const Gpu& gpu,
                                      const ImageCache& cache) {
  return std::make_shared<DeviceModel>(program, gpu, cache);
}

Fence fence_after(const Model& model) {
  return callers_stream() && model.device() != nullptr ? model.device()->fence() : Fence();
}

std::optional<int> cuda_device_of(const Model& model) {
  return model.device() != nullptr ? model.device()->cuda_ordinal() : std::nullopt;
}

}  // namespace tw

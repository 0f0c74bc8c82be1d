// Runs a plan on the host, and its kernels on a device.

#include "execute/device_model.h"

#include <mutex>

#include "device/device.h"
#include "execute/host.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "plan/arguments.h"
#include "plan/memory.h"
#include "support/error.h"
#include "support/progress.h"

namespace tw {
namespace {

/// One allocation, which lasts from call to call.
struct Storage {
  Device::Handle memory;
  int64_t capacity = 0;
  /// An input is sent when a kernel first needs it, and fetched again if one wrote it.
  std::byte* host = nullptr;
  bool is_sent = true;
  bool is_written = false;
};

struct DeviceSlice {
  Storage* storage = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;

  DeviceSpan span() const { return {storage->memory.get(), offset, bytes}; }
};

/// What a model keeps on its device.
struct Resident {
  Device& device;
  DeviceProgram program;
  std::vector<Device::Handle> kernels;
  std::map<std::pair<Home, int64_t>, Storage> storages;

  void grow(Storage& storage, int64_t bytes, bool keeps_content) {
    if (bytes < 0) fail("out of memory: the size of an array overflows");
    if (storage.memory && bytes <= storage.capacity) return;
    // A loop that stacks its results asks for a little more in each iteration.
    const int64_t capacity =
        std::max({bytes, keeps_content ? storage.capacity / 2 * 3 : 0, int64_t{16}});
    Device::Handle larger = device.allocate(capacity);
    if (keeps_content && storage.memory)
      device.copy({storage.memory.get(), 0, storage.capacity}, {larger.get()});
    storage.memory = std::move(larger);
    storage.capacity = capacity;
  }
};

/// One call.
class Runner {
 public:
  Runner(Resident& resident, std::span<const TensorView> inputs, std::span<Tensor> outputs,
         Trace* trace)
      : resident_(resident),
        device_(resident.device),
        inputs_(inputs),
        outputs_(outputs),
        trace_(trace) {}

  void run() {
    steps(resident_.program.plan.steps);
    for (const auto& [location, host] : results_) {
      if (location.bytes > 0 && (location.storage->is_written || location.storage->host == nullptr))
        device_.read(location.span(), host);
    }
    device_.finish();
  }

 private:
  void steps(const std::vector<Step>& list) {
    for (const Step& step : list) std::visit([&](const auto& form) { perform(form); }, step.form);
  }

  Scalar value_of(const Expr& e) {
    switch (e.op()) {
      case Op::Const: return e->scalar();
      case Op::Var: return values_.at(e);
      case Op::Load: return load(e);
      case Op::Cast: return value_of(e.arg(0)).cast(e.type());
      case Op::Reinterpret: return Scalar::from_bits(e.type(), value_of(e.arg(0)).bits);
      case Op::Select: return value_of(e.arg(number(e.arg(0)) != 0 ? 1 : 2));
      default: break;
    }
    if (is_math_function(e.op()))
      return evaluate(map_args(e, [&](const Expr& arg) { return make_const(value_of(arg)); }));
    std::array<Scalar, kMaxArity> operands;
    for (size_t i = 0; i < e->args.size(); ++i) operands.at(i) = value_of(e.arg(i));
    return tw::apply(e.op(), std::span(operands).first(e->args.size()));
  }

  int64_t number(const Expr& e) { return value_of(e).integer(); }

  /// From the device, this waits for the kernels so far.
  Scalar load(const Expr& e) {
    const DeviceSlice& location = locations_.at(e->buffer);
    const Storage& storage = *location.storage;
    const int64_t offset = location.offset + number(e->buffer.offset(e->args)) * e.type().bytes();
    if (storage.host != nullptr && !storage.is_written)
      return Scalar::read(e.type(), storage.host + offset);
    std::array<std::byte, sizeof(uint64_t)> bytes{};
    device_.read({storage.memory.get(), offset, e.type().bytes()}, bytes.data());
    return Scalar::read(e.type(), bytes.data());
  }

  void perform(const ReadExtent& step) {
    values_[step.var] = Scalar::of(kIndex, inputs_[step.input].dims[step.axis]);
  }

  void perform(const ComputeSize& step) { values_[step.var] = value_of(step.value); }

  void perform(const Check& step) {
    if (number(step.condition) != 0) return;
    const Dims values = map(step.values, [&](const Expr& e) { return number(cast(kInt64, e)); });
    const std::string message = format_message(step.message, values.data());
    if (step.guess) throw WrongGuess(message, *step.guess);
    throw Error(message);
  }

  void perform(const Reserve& step) {
    Storage& storage = resident_.storages[{Home::Arena, step.region + number(step.turn)}];
    resident_.grow(storage, number(step.bytes), true);
    regions_[step.region] = &storage;
  }

  void perform(const Place& step) {
    if (step.home == Home::Input) {
      place_input(step);
    } else if (step.home == Home::Output) {
      place_output(step);
    } else {
      const int64_t offset = number(step.offset);
      const int64_t bytes = number(byte_size(step.buffer));
      locations_[step.buffer] =
          step.home == Home::Arena
              ? DeviceSlice{regions_.at(step.index), offset, bytes}
              : DeviceSlice{&resident_.storages.at({step.home, offset}), 0, bytes};
    }
  }

  void place_input(const Place& step) {
    const TensorView& input = inputs_[static_cast<size_t>(step.index)];
    Storage& storage = resident_.storages[{step.home, step.index}];
    storage.host = static_cast<std::byte*>(input.data);
    storage.is_sent = storage.is_written = false;
    const DeviceSlice location{&storage, 0, checked_byte_size(input.type, input.dims)};
    results_.emplace_back(locations_[step.buffer] = location, input.data);
  }

  void place_output(const Place& step) {
    const Dims dims = map(step.buffer->shape, [&](const Expr& extent) { return number(extent); });
    Tensor& output = outputs_[static_cast<size_t>(step.index)];
    if (output.data() == nullptr) output = Tensor::uninitialized(step.buffer->type, dims);
    check_output(step.buffer, dims, output);
    const DeviceSlice location{&resident_.storages[{step.home, step.index}], 0,
                               static_cast<int64_t>(output.byte_size())};
    resident_.grow(*location.storage, location.bytes, false);
    results_.emplace_back(locations_[step.buffer] = location, output.data());
  }

  void perform(const Call& step) {
    const DeviceKernel& kernel = resident_.program.kernels[step.kernel];
    DeviceLaunch launch{.threads = kernel.threads};
    for (size_t axis = 0; axis < 3; ++axis)
      launch.blocks[axis] = number(step.scalars[kernel.scalars.size() + axis]);
    if (std::ranges::min(launch.blocks) <= 0) return;
    for (size_t i = 0; i < kernel.scalars.size(); ++i) {
      const DType type = kernel.scalars[i];
      launch.scalars.push_back(
          {value_of(step.scalars[i]).cast(type).bits, static_cast<size_t>(type.bytes())});
    }
    for (size_t i = 0; i < step.buffers.size(); ++i) {
      const DeviceSlice& location = locations_.at(step.buffers[i]);
      Storage& storage = *location.storage;
      if (!storage.is_sent) {
        resident_.grow(storage, location.bytes, false);
        if (location.bytes > 0) device_.write(location.span(), storage.host);
        storage.is_sent = true;
      }
      storage.is_written |= kernel.bindings[i].is_written;
      launch.buffers.push_back(location.span());
    }
    if (trace_ != nullptr) {
      device_.finish();
      trace_->start_kernel(step.tag);
    }
    device_.launch(resident_.kernels[step.kernel].get(), launch);
  }

  /// All names take their new meanings at once.
  void join(const Flow& flow, bool first) {
    std::map<Var, Scalar> values;
    std::map<Buffer, DeviceSlice> locations;
    for (const Join<Expr>& size : flow.sizes)
      values[size.name] = value_of(first ? size.first : size.second);
    // A result that nothing reads may have no memory.
    for (const Join<Buffer>& tensor : flow.tensors)
      locations[tensor.name] = locations_[first ? tensor.first : tensor.second];
    for (const auto& [name, value] : values) values_[name] = value;
    for (const auto& [name, location] : locations) locations_[name] = location;
  }

  void perform(const ControlStep& step) {
    const Flow& flow = step.flow;
    if (!flow.is_loop) {
      const bool holds = number(flow.condition) != 0;
      steps(step.bodies[holds ? 0 : 1]);
      join(flow, holds);
      return;
    }
    for (join(flow, true); number(flow.condition) != 0; join(flow, false)) {
      allow_interruption();
      steps(step.bodies[0]);
    }
  }

  Resident& resident_;
  Device& device_;
  std::span<const TensorView> inputs_;
  std::span<Tensor> outputs_;
  Trace* trace_;
  std::map<Var, Scalar> values_;
  std::map<Buffer, DeviceSlice> locations_;
  std::map<int64_t, Storage*> regions_;
  /// What may have to go back to the host at the end.
  std::vector<std::pair<DeviceSlice, void*>> results_;
};

class DeviceModel : public Model {
 public:
  DeviceModel(const Program& whole, const Gpu& gpu)
      : Model(whole.interface), gpu_(gpu), resident_{Device::open(gpu), whole.device.value()} {
    Device& device = resident_.device;
    const DeviceProgram& program = resident_.program;
    if (!program.kernels.empty()) {
      resident_.kernels =
          device.compile(program.source, map(program.kernels, std::mem_fn(&DeviceKernel::name)),
                         program.is_intricate);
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
  }

 private:
  void execute(std::span<const TensorView> inputs, std::span<Tensor> outputs,
               Trace* trace) const override {
    // This fails in a forked process, where the driver would hang.
    Device::open(gpu_);
    const std::scoped_lock lock(mutex_);
    Runner(resident_, inputs, outputs, trace).run();
  }

  const Gpu& gpu_;
  mutable std::mutex mutex_;
  mutable Resident resident_;
};

}  // namespace

std::shared_ptr<Model> load_on_device(const Program& program, const Gpu& gpu) {
  return std::make_shared<DeviceModel>(program, gpu);
}

}  // namespace tw

// Runs a plan on the host, and its kernels on a device.

#include "execute/gpu/plan_walker.h"

#include <deque>
#include <utility>

#include "execute/host.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "plan/arguments.h"
#include "plan/memory.h"
#include "support/error.h"
#include "support/progress.h"

namespace tw {
namespace {

/// A plan whose loops make more is followed afresh each time.
constexpr size_t kMostRecordedSteps = 20'000;

struct DeviceSlice {
  Storage* storage = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// The input on the host that it mirrors. That is sent when a kernel first needs it.
  std::optional<size_t> input;

  DeviceSpan span() const { return {storage->memory.get(), offset, bytes}; }
};

class PlanWalker {
 public:
  PlanWalker(Resident& resident, const DeviceCall& call, const Departure& departure)
      : resident_(resident), device_(resident.device), call_(call), departure_(departure) {}

  Recording run() && {
    recording_.generation = resident_.generation;
    steps(resident_.program.plan.steps);
    deliver(recording_, device_, call_);
    return std::move(recording_);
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
    const int64_t bytes = e.type().bytes();
    Reading reading{.span = {location.storage->memory.get(),
                             location.offset + number(e->buffer.offset(e->args)) * bytes, bytes}};
    if (location.input && !recording_.fetched.contains(*location.input))
      reading.input = location.input;
    const size_t waits = reading.input ? SIZE_MAX : waits_++;
    reading.bits = waits < departure_.readings.size() ? departure_.readings[waits]
                                                      : read_bits(reading, device_, call_);
    count_step();
    if (recording_.is_whole && reading.input) {
      recording_.host_readings.push_back(reading);
    } else if (recording_.is_whole) {
      recording_.runs.back().reading = reading;
      recording_.runs.emplace_back();
    }
    return Scalar::read(e.type(), reinterpret_cast<const std::byte*>(&reading.bits));
  }

  void count_step() { recording_.is_whole &= ++recorded_steps_ <= kMostRecordedSteps; }

  void perform(const ReadExtent& step) {
    values_[step.var] = Scalar::of(kIndex, call_.inputs[step.input].dims[step.axis]);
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

  DeviceSlice borrow(void* memory, int64_t bytes) {
    return {&borrowed_.emplace_back(Storage{{Device::Handle(), memory}, bytes}), 0, bytes};
  }

  void place_input(const Place& step) {
    const auto position = static_cast<size_t>(step.index);
    const TensorView& input = call_.inputs[position];
    const int64_t bytes = checked_byte_size(input.type, input.dims);
    locations_[step.buffer] =
        input.is_on_device
            ? borrow(input.data, bytes)
            : DeviceSlice{&resident_.storages[{step.home, step.index}], 0, bytes, position};
  }

  /// What was launched before a departure has written to the recording's own block.
  std::shared_ptr<ResultBlock> block_for(size_t position, const Dims& dims, int64_t bytes) {
    if (departure_.from != nullptr && waits_ < departure_.readings.size()) {
      const RecordedOutput& recorded = departure_.from->outputs.at(position);
      ensure(recorded.dims == dims, "a recording and its plan disagree");
      return recorded.block;
    }
    return resident_.spare_block(bytes);
  }

  void place_output(const Place& step) {
    const auto position = static_cast<size_t>(step.index);
    const DType type = step.buffer->type;
    const Dims dims = map(step.buffer->shape, [&](const Expr& extent) { return number(extent); });
    const int64_t bytes = checked_byte_size(type, dims);
    Tensor& output = call_.outputs[position];
    std::shared_ptr<ResultBlock> block;
    if (output.data() == nullptr && call_.are_outputs_on_device) {
      block = block_for(position, dims, bytes);
      output = block->lend(type, dims);
    } else if (output.data() == nullptr) {
      output = Tensor::uninitialized(type, dims);
    }
    check_output(step.buffer, dims, output);
    const DeviceSlice location =
        call_.are_outputs_on_device
            ? borrow(output.data(), bytes)
            : DeviceSlice{&resident_.storages[{step.home, step.index}], 0, bytes};
    resident_.grow(*location.storage, bytes, false);
    locations_[step.buffer] = location;
    recording_.outputs[position] = {type, dims, location.span(), block};
  }

  DeviceSpan bind(const DeviceSlice& location, bool is_written, bool is_done) {
    if (!location.input) return location.span();
    resident_.grow(*location.storage, location.bytes, false);
    if (location.bytes == 0) return location.span();
    if (recording_.sent.emplace(*location.input, location.span()).second && !is_done)
      device_.write(location.span(), call_.inputs[*location.input].data);
    if (is_written) recording_.fetched.emplace(*location.input, location.span());
    return location.span();
  }

  void perform(const Call& step) {
    const DeviceKernel& kernel = resident_.program.kernels[step.kernel];
    DeviceLaunch launch{.kernel = resident_.kernels[step.kernel].get(), .threads = kernel.threads};
    for (size_t axis = 0; axis < 3; ++axis)
      launch.blocks[axis] = number(step.scalars[kernel.scalars.size() + axis]);
    if (std::ranges::min(launch.blocks) <= 0) return;
    for (size_t i = 0; i < kernel.scalars.size(); ++i) {
      const DType type = kernel.scalars[i];
      launch.scalars.push_back(
          {value_of(step.scalars[i]).cast(type).bits, static_cast<size_t>(type.bytes())});
    }
    const bool is_done = launches_++ < departure_.launches;
    for (size_t i = 0; i < step.buffers.size(); ++i)
      launch.buffers.push_back(
          bind(locations_.at(step.buffers[i]), kernel.bindings[i].is_written, is_done));
    if (call_.trace != nullptr) {
      device_.finish();
      call_.trace->start_kernel(step.tag);
    }
    if (!is_done) launch_bound(launch, kernel);
    count_step();
    if (recording_.is_whole) recording_.runs.back().launches.push_back(std::move(launch));
  }

  /// The rare array that starts where the device cannot bind it goes through a copy.
  void launch_bound(const DeviceLaunch& wanted, const DeviceKernel& kernel) {
    DeviceLaunch launch = wanted;
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      DeviceSpan& span = launch.buffers[i];
      if (span.bytes == 0 || device_.can_bind(span)) continue;
      recording_.is_whole = false;
      resident_.grow(resident_.stand_ins[i], span.bytes, false);
      span = {resident_.stand_ins[i].memory.get(), 0, span.bytes};
      device_.copy(wanted.buffers[i], span);
    }
    device_.launch(launch);
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      if (launch.buffers[i].memory != wanted.buffers[i].memory && kernel.bindings[i].is_written)
        device_.copy(launch.buffers[i], wanted.buffers[i]);
    }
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
  const DeviceCall& call_;
  const Departure& departure_;
  Recording recording_;
  size_t recorded_steps_ = 0;
  size_t launches_ = 0;
  size_t waits_ = 0;
  std::map<Var, Scalar> values_;
  std::map<Buffer, DeviceSlice> locations_;
  std::map<int64_t, Storage*> regions_;
  /// The caller's own arrays on the device.
  std::deque<Storage> borrowed_;
};

}  // namespace

Recording walk_plan(Resident& resident, const DeviceCall& call, const Departure& departure) {
  return PlanWalker(resident, call, departure).run();
}

}  // namespace tw

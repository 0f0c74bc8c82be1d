#include "execute/gpu/recording.h"

namespace tw {

std::vector<int64_t> key_of(const DeviceCall& call) {
  std::vector<int64_t> key = {call.are_outputs_on_device ? 1 : 0};
  const auto add = [&](std::span<const int64_t> dims, const void* address, bool counts) {
    key.push_back(std::ssize(dims));
    key.insert(key.end(), dims.begin(), dims.end());
    key.push_back(counts ? reinterpret_cast<std::intptr_t>(address) : 0);
  };
  for (const TensorView& input : call.inputs) add(input.dims, input.data, input.is_on_device);
  for (const Tensor& output : call.outputs) {
    add(output.dims(), output.data(), call.are_outputs_on_device);
    key.push_back(output.data() == nullptr
                      ? 0
                      : static_cast<int>(output.type().kind) << 8 | output.type().bits);
  }
  return key;
}

uint64_t read_bits(const Reading& reading, Device& device, const DeviceCall& call) {
  uint64_t bits = 0;
  if (reading.input) {
    const auto* start = static_cast<const std::byte*>(call.inputs[*reading.input].data);
    std::memcpy(&bits, start + reading.span.offset, static_cast<size_t>(reading.span.bytes));
  } else {
    device.read(reading.span, &bits);
  }
  return bits;
}

bool can_replay(const Recording& recording, Device& device, const DeviceCall& call) {
  const auto is_same = [&](const Reading& each) {
    return read_bits(each, device, call) == each.bits;
  };
  return std::ranges::all_of(recording.host_readings, is_same) &&
         std::ranges::all_of(recording.outputs, [](const auto& entry) {
           return !entry.second.block || entry.second.block->user.expired();
         });
}

std::optional<Departure> replay(Recording& recording, Device& device, const DeviceCall& call) {
  for (const auto& [input, span] : recording.sent) device.write(span, call.inputs[input].data);
  Departure so_far{&recording};
  for (LaunchRun& run : recording.runs) {
    if (!run.replay) run.replay = device.record(run.launches);
    run.replay();
    so_far.launches += run.launches.size();
    if (run.reading &&
        so_far.readings.emplace_back(read_bits(*run.reading, device, call)) != run.reading->bits)
      return so_far;
  }
  for (const auto& [position, made] : recording.outputs) {
    Tensor& output = call.outputs[position];
    if (output.data() != nullptr) continue;
    output = made.block ? made.block->lend(made.type, made.dims)
                        : Tensor::uninitialized(made.type, made.dims);
  }
  deliver(recording, device, call);
  return std::nullopt;
}

void deliver(const Recording& recording, Device& device, const DeviceCall& call) {
  for (const auto& [input, span] : recording.fetched) device.read(span, call.inputs[input].data);
  for (const auto& [position, made] : recording.outputs) {
    if (!call.are_outputs_on_device && made.span.bytes > 0)
      device.read(made.span, call.outputs[position].data());
  }
}

}  // namespace tw

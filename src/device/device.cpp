#include "device/device.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "device/drivers.h"
#include "support/algorithm.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

std::atomic<pid_t> opening_process = 0;

}  // namespace

bool is_forked_from_driver() { return opening_process != 0 && opening_process != getpid(); }

Device& Device::open(const Gpu& gpu) {
  if (gpu.language != Language::OpenCl && gpu.language != Language::Cuda) {
    fail(
        "target '{0}' gives source for another program to run. Use tw.emit or `tilewright export "
        "--target {0}`, or run on 'opencl' or 'cuda'",
        gpu.name);
  }
  if (is_forked_from_driver())
    fail("a GPU's driver cannot be used after a fork. Start the process with 'spawn' instead");
  static std::mutex mutex;
  // Never closed: at exit, the driver may be gone before the last model is.
  static std::array<Device*, 2> devices = {};
  const std::scoped_lock lock(mutex);
  const bool is_cuda = gpu.language == Language::Cuda;
  Device*& device = devices.at(is_cuda ? 1 : 0);
  if (device == nullptr) {
    device = (is_cuda ? open_cuda() : open_opencl()).release();
    opening_process = getpid();
  }
  return *device;
}

std::function<void()> Device::record(std::vector<DeviceLaunch> launches) {
  return [this, all = std::move(launches)] {
    for (const DeviceLaunch& each : all) launch(each);
  };
}

Fence Device::fence() {
  finish();
  return {};
}

std::optional<Stream>& callers_stream() {
  thread_local std::optional<Stream> stream;
  return stream;
}

void Driver::check(const char* function, int status) const {
  if (status == 0) return;
  const char* meaning = explain(library, status);
  fail("{}'s {} failed with error {}{}", name, function, status,
       meaning != nullptr ? fmt::format(": {}", meaning) : "");
}

std::optional<size_t> chosen_device(const std::vector<std::string>& names) {
  const char* setting = std::getenv("TILEWRIGHT_DEVICE");
  const std::string_view text = setting != nullptr ? setting : "";
  if (text.empty()) return std::nullopt;
  const std::optional<size_t> position = parse_number<size_t>(text);
  if (position && *position < names.size()) return position;
  size_t count = 0;
  fail("TILEWRIGHT_DEVICE is '{}', but the devices are: {}", text,
       join(map(names,
                [&](const std::string& name) { return fmt::format("{} ({})", count++, name); })));
}

}  // namespace tw

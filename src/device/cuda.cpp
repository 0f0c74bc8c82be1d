// CUDA's driver interface, with NVRTC as the compiler. Work goes to the caller's stream or the
// default one, in the device's primary context, which other libraries in the process share.

#include <bit>

#include "device/drivers.h"
#include "device/nvrtc.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw {
namespace {

using CuObject = void*;
using Address = std::uint64_t;

constexpr int kMultiprocessors = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr unsigned kNonBlocking = 1;
constexpr int kCaptureInThisThread = 1;
constexpr unsigned kUntimed = 2;

CuObject current_stream() {
  return std::bit_cast<CuObject>(callers_stream().value_or(kDefaultStream));
}

const char* explain_cuda(const SharedLibrary& library, int status) {
  const char* meaning = nullptr;
  library.find<int(int, const char**)>("cuGetErrorString")(status, &meaning);
  return meaning;
}

class CudaDevice : public Device {
 public:
  CudaDevice() {
    initialize_(0U);
    int count = 0;
    count_devices_(&count);
    if (count == 0) fail("CUDA has no device here");
    std::vector<int> devices(static_cast<size_t>(count));
    for (int i = 0; i < count; ++i) get_device_(&devices[i], i);
    const auto name_of = [&](int each) {
      std::array<char, 256> name{};
      get_name_(name.data(), int{name.size() - 1}, each);
      return std::string(name.data());
    };
    ordinal_ = static_cast<int>(chosen_device(map(devices, name_of)).value_or(0));
    const int device = devices[ordinal_];
    get_attribute_(&multiprocessors_, kMultiprocessors, device);
    int major = 0;
    int minor = 0;
    get_attribute_(&major, kCapabilityMajor, device);
    get_attribute_(&minor, kCapabilityMinor, device);
    architecture_ = major * 10 + minor;
    retain_context_(&context_, device);
  }

  Gpu refine(Gpu promised) const override {
    promised.multiprocessors = multiprocessors_;
    return promised;
  }

  std::optional<int> cuda_ordinal() const override { return ordinal_; }

  std::vector<Handle> compile(const std::string& source, const std::vector<std::string>& names,
                              bool /*is_intricate*/, const ImageCache& cache) override {
    const std::string image = compile_cuda(source, architecture_, cache);
    const Handle module = make(unload_module_, load_module_, image.c_str());
    return map(names, [&](const std::string& name) {
      CuObject function = nullptr;
      command(get_function_, &function, module.get(), name.c_str());
      return Handle(module, function);
    });
  }

  Handle allocate(int64_t bytes) override {
    Address address = 0;
    command(allocate_, &address, static_cast<size_t>(bytes));
    return {std::bit_cast<void*>(address), [this, address](void*) { release(free_, address); }};
  }

  void write(const DeviceSpan& to, const void* from) override {
    const auto bytes = static_cast<size_t>(to.bytes);
    if (!callers_stream()) return command(write_, address_of(to), from, bytes);
    command(queue_write_, address_of(to), from, bytes, current_stream());
    finish();
  }

  void read(const DeviceSpan& from, void* to) override {
    command(read_, to, address_of(from), static_cast<size_t>(from.bytes), current_stream());
    finish();
  }

  void copy(const DeviceSpan& from, const DeviceSpan& to) override {
    command(copy_, address_of(to), address_of(from), static_cast<size_t>(from.bytes),
            current_stream());
  }

  void clear(const DeviceSpan& span) override {
    command(fill_, address_of(span), std::uint8_t{0}, static_cast<size_t>(span.bytes),
            current_stream());
  }

  /// Kernels load vectors.
  bool can_bind(const DeviceSpan& span) const override { return address_of(span) % 16 == 0; }

  void launch(const DeviceLaunch& launch) override { launch_on(current_stream(), launch); }

  /// As a CUDA graph. The default stream cannot be captured, so another stands in for it.
  std::function<void()> record(std::vector<DeviceLaunch> launches) override {
    if (launches.size() < 2) return Device::record(std::move(launches));
    const Handle stream = make(destroy_stream_, create_stream_, kNonBlocking);
    command(begin_capture_, stream.get(), kCaptureInThisThread);
    for (const DeviceLaunch& each : launches) launch_on(stream.get(), each);
    CuObject captured = nullptr;
    command(end_capture_, stream.get(), &captured);
    const Handle graph = own(destroy_graph_, captured);
    return [this, ready = make(destroy_instance_, instantiate_, graph.get(), std::uint64_t{0})] {
      command(launch_graph_, ready.get(), current_stream());
    };
  }

  void finish() override { command(synchronize_, current_stream()); }

  Fence fence() override {
    CuObject made = nullptr;
    command(create_event_, &made, kUntimed);
    // The driver keeps an event until it has happened, so nothing need wait to destroy it.
    const Handle event(made, [this](CuObject old) {
      if (!is_forked_from_driver()) attempt(destroy_event_, old);
    });
    command(record_event_, made, current_stream());
    return [this, event](Stream stream) {
      command(await_event_, std::bit_cast<CuObject>(stream), event.get(), 0U);
    };
  }

 private:
  Handle own(const Entry<CuObject>& destroy, CuObject object) const {
    return {object, [this, &destroy](CuObject old) { release(destroy, old); }};
  }

  /// For a function that writes a new object to its first argument.
  template <class Function, class... Args>
  Handle make(const Entry<CuObject>& destroy, const Function& create, Args... args) const {
    CuObject object = nullptr;
    command(create, &object, args...);
    return own(destroy, object);
  }

  void launch_on(CuObject stream, const DeviceLaunch& launch) const {
    std::vector<std::uint64_t> values = map(launch.buffers, address_of);
    for (const DeviceScalar& scalar : launch.scalars) values.push_back(scalar.bits);
    std::vector<void*> arguments;
    arguments.reserve(values.size());
    for (std::uint64_t& value : values) arguments.push_back(&value);
    const auto narrow = [](int64_t count) { return static_cast<unsigned>(count); };
    const std::vector<unsigned> blocks = map(launch.blocks, narrow);
    const std::vector<unsigned> threads = map(launch.threads, narrow);
    command(launch_, launch.kernel, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
            threads[2], 0U, stream, arguments.data(), nullptr);
  }

  static Address address_of(const DeviceSpan& span) {
    return std::bit_cast<Address>(span.memory) + static_cast<Address>(span.offset);
  }

  /// The calling thread may have another context of its own, which it gets back.
  template <class Function, class... Args>
  int attempt(const Function& entry, Args... args) const {
    if (const int status = push_context_.unchecked(context_); status != 0) return status;
    const int status = entry.unchecked(args...);
    CuObject ours = nullptr;
    pop_context_.unchecked(&ours);
    return status;
  }

  template <class Function, class... Args>
  void command(const Function& entry, Args... args) const {
    entry.check(attempt(entry, args...));
  }

  /// Launches that use the object may still be waiting.
  template <class T>
  void release(const Entry<T>& entry, T object) const {
    if (is_forked_from_driver()) return;
    attempt(synchronize_all_);
    attempt(entry, object);
  }

  Driver driver_{
      "CUDA", {{"libcuda.so.1"}, "Target 'cuda' needs an NVIDIA GPU and its driver"}, explain_cuda};
  Entry<unsigned> initialize_{driver_, "cuInit"};
  Entry<int*> count_devices_{driver_, "cuDeviceGetCount"};
  Entry<int*, int> get_device_{driver_, "cuDeviceGet"};
  Entry<char*, int, int> get_name_{driver_, "cuDeviceGetName"};
  Entry<int*, int, int> get_attribute_{driver_, "cuDeviceGetAttribute"};
  Entry<CuObject*, int> retain_context_{driver_, "cuDevicePrimaryCtxRetain"};
  Entry<CuObject> push_context_{driver_, "cuCtxPushCurrent_v2"};
  Entry<CuObject*> pop_context_{driver_, "cuCtxPopCurrent_v2"};
  Entry<CuObject*, const void*> load_module_{driver_, "cuModuleLoadData"};
  Entry<CuObject> unload_module_{driver_, "cuModuleUnload"};
  Entry<CuObject*, CuObject, const char*> get_function_{driver_, "cuModuleGetFunction"};
  Entry<Address*, size_t> allocate_{driver_, "cuMemAlloc_v2"};
  Entry<Address> free_{driver_, "cuMemFree_v2"};
  Entry<Address, const void*, size_t> write_{driver_, "cuMemcpyHtoD_v2"};
  Entry<Address, const void*, size_t, CuObject> queue_write_{driver_, "cuMemcpyHtoDAsync_v2"};
  Entry<void*, Address, size_t, CuObject> read_{driver_, "cuMemcpyDtoHAsync_v2"};
  Entry<Address, Address, size_t, CuObject> copy_{driver_, "cuMemcpyDtoDAsync_v2"};
  Entry<Address, std::uint8_t, size_t, CuObject> fill_{driver_, "cuMemsetD8Async"};
  Entry<CuObject, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CuObject,
        void**, void**>
      launch_{driver_, "cuLaunchKernel"};
  Entry<CuObject> synchronize_{driver_, "cuStreamSynchronize"};
  Entry<> synchronize_all_{driver_, "cuCtxSynchronize"};
  Entry<CuObject*, unsigned> create_event_{driver_, "cuEventCreate"};
  Entry<CuObject> destroy_event_{driver_, "cuEventDestroy_v2"};
  Entry<CuObject, CuObject> record_event_{driver_, "cuEventRecord"};
  Entry<CuObject, CuObject, unsigned> await_event_{driver_, "cuStreamWaitEvent"};
  Entry<CuObject*, unsigned> create_stream_{driver_, "cuStreamCreate"};
  Entry<CuObject> destroy_stream_{driver_, "cuStreamDestroy_v2"};
  Entry<CuObject, int> begin_capture_{driver_, "cuStreamBeginCapture_v2"};
  Entry<CuObject, CuObject*> end_capture_{driver_, "cuStreamEndCapture"};
  Entry<CuObject> destroy_graph_{driver_, "cuGraphDestroy"};
  Entry<CuObject*, CuObject, std::uint64_t> instantiate_{driver_, "cuGraphInstantiateWithFlags"};
  Entry<CuObject> destroy_instance_{driver_, "cuGraphExecDestroy"};
  Entry<CuObject, CuObject> launch_graph_{driver_, "cuGraphLaunch"};

  CuObject context_ = nullptr;
  int ordinal_ = 0;
  int multiprocessors_ = 0;
  int architecture_ = 0;
};

}  // namespace

std::unique_ptr<Device> open_cuda() { return std::make_unique<CudaDevice>(); }

}  // namespace tw

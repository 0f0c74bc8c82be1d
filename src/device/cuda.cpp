// CUDA's driver interface, with NVRTC as the compiler. All work goes to the default stream of the
// device's primary context, which other libraries in the process share.

#include <bit>

#include "device/drivers.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw {
namespace {

using CuObject = void*;
using Address = std::uint64_t;

constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

class Nvrtc {
 public:
  /// Machine code if this NVRTC knows the architecture, and otherwise PTX for the driver to finish.
  std::string compile(const std::string& source, int architecture) const {
    int count = 0;
    call("nvrtcGetNumSupportedArchs", &count);
    std::vector<int> known(static_cast<size_t>(count));
    call("nvrtcGetSupportedArchs", known.data());
    std::erase_if(known, [&](int each) { return each > architecture; });
    if (known.empty()) fail("this NVRTC is too new for a GPU of architecture sm_{}", architecture);
    const int closest = std::ranges::max(known);
    const bool is_exact = closest == architecture;
    const std::string target =
        fmt::format("--gpu-architecture={}_{}", is_exact ? "sm" : "compute", closest);
    const std::array options = {target.c_str(), "--fmad=false"};

    CuObject program = nullptr;
    call("nvrtcCreateProgram", &program, source.c_str(), "tilewright.cu", 0, CuObject(),
         CuObject());
    const std::shared_ptr<CuObject> cleanup(&program,
                                            library_.find<int(CuObject*)>("nvrtcDestroyProgram"));
    if (library_.find<int(CuObject, int, const char* const*)>("nvrtcCompileProgram")(
            program, options.size(), options.data()) != 0)
      fail("NVRTC cannot compile the kernels:\n{}", fetch(program, "nvrtcGetProgramLog").c_str());
    return fetch(program, is_exact ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
  }

 private:
  template <class... Args>
  void call(const char* name, Args... args) const {
    if (const int status = library_.find<int(Args...)>(name)(args...); status != 0)
      fail("{} failed: {}", name, library_.find<const char*(int)>("nvrtcGetErrorString")(status));
  }

  std::string fetch(CuObject program, const std::string& getter) const {
    size_t size = 0;
    call((getter + "Size").c_str(), program, &size);
    std::string text(size, '\0');
    call(getter.c_str(), program, text.data());
    return text;
  }

  DriverLibrary library_{{"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"},
                         "Target 'cuda' needs NVRTC, from the CUDA toolkit, on the library path"};
};

class CudaDevice : public Device {
 public:
  CudaDevice() {
    call("cuInit", 0U);
    int count = 0;
    call("cuDeviceGetCount", &count);
    if (count == 0) fail("CUDA has no device here");
    std::vector<int> devices(static_cast<size_t>(count));
    for (int i = 0; i < count; ++i) call("cuDeviceGet", &devices[i], i);
    const int device = devices[chosen_device(map(devices, [&](int each) {
                                 std::array<char, 256> name{};
                                 call("cuDeviceGetName", name.data(), int{name.size() - 1}, each);
                                 return std::string(name.data());
                               })).value_or(0)];
    int major = 0;
    int minor = 0;
    call("cuDeviceGetAttribute", &major, kCapabilityMajor, device);
    call("cuDeviceGetAttribute", &minor, kCapabilityMinor, device);
    architecture_ = major * 10 + minor;
    call("cuDevicePrimaryCtxRetain", &context_, device);
  }

  std::vector<Handle> compile(const std::string& source, const std::vector<std::string>& names,
                              bool /*is_intricate*/) override {
    const std::string image = Nvrtc().compile(source, architecture_);
    CuObject module = nullptr;
    command("cuModuleLoadData", &module, image.c_str());
    const Handle owner(module, [this](CuObject old) { release("cuModuleUnload", old); });
    return map(names, [&](const std::string& name) {
      CuObject function = nullptr;
      command("cuModuleGetFunction", &function, module, name.c_str());
      return Handle(owner, function);
    });
  }

  Handle allocate(int64_t bytes) override {
    Address address = 0;
    command("cuMemAlloc_v2", &address, static_cast<size_t>(bytes));
    return {std::bit_cast<void*>(address),
            [this, address](void*) { release("cuMemFree_v2", address); }};
  }

  void write(const DeviceSpan& to, const void* from) override {
    command("cuMemcpyHtoD_v2", address_of(to), from, static_cast<size_t>(to.bytes));
  }

  void read(const DeviceSpan& from, void* to) override {
    command("cuMemcpyDtoH_v2", to, address_of(from), static_cast<size_t>(from.bytes));
  }

  void copy(const DeviceSpan& from, const DeviceSpan& to) override {
    command("cuMemcpyDtoD_v2", address_of(to), address_of(from), static_cast<size_t>(from.bytes));
  }

  void launch(void* kernel, const DeviceLaunch& launch) override {
    std::vector<std::uint64_t> values = map(launch.buffers, address_of);
    for (const DeviceScalar& scalar : launch.scalars) values.push_back(scalar.bits);
    std::vector<void*> arguments;
    arguments.reserve(values.size());
    for (std::uint64_t& value : values) arguments.push_back(&value);
    const auto narrow = [](int64_t count) { return static_cast<unsigned>(count); };
    const std::vector<unsigned> blocks = map(launch.blocks, narrow);
    const std::vector<unsigned> threads = map(launch.threads, narrow);
    command("cuLaunchKernel", kernel, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
            threads[2], 0U, CuObject(), arguments.data(), CuObject());
  }

  void finish() override { command("cuStreamSynchronize", CuObject()); }

 private:
  static Address address_of(const DeviceSpan& span) {
    return std::bit_cast<Address>(span.memory) + static_cast<Address>(span.offset);
  }

  template <class... Args>
  int attempt(const char* name, Args... args) const {
    return library_.find<int(Args...)>(name)(args...);
  }

  void check(const char* name, int status) const {
    if (status == 0) return;
    const char* meaning = nullptr;
    attempt("cuGetErrorString", status, &meaning);
    fail("CUDA's {} failed with error {}: {}", name, status,
         meaning != nullptr ? meaning : "unknown");
  }

  template <class... Args>
  void call(const char* name, Args... args) const {
    check(name, attempt(name, args...));
  }

  /// The calling thread may have another context of its own, which it gets back.
  template <class... Args>
  int attempt_in_context(const char* name, Args... args) const {
    if (const int status = attempt("cuCtxPushCurrent_v2", context_); status != 0) return status;
    const int status = attempt(name, args...);
    CuObject ours = nullptr;
    attempt("cuCtxPopCurrent_v2", &ours);
    return status;
  }

  template <class... Args>
  void command(const char* name, Args... args) const {
    check(name, attempt_in_context(name, args...));
  }

  /// Launches that use the object may still be waiting.
  template <class T>
  void release(const char* name, T object) const {
    if (is_forked_from_driver()) return;
    attempt_in_context("cuStreamSynchronize", CuObject());
    attempt_in_context(name, object);
  }

  DriverLibrary library_{{"libcuda.so.1"}, "Target 'cuda' needs an NVIDIA GPU and its driver"};
  CuObject context_ = nullptr;
  int architecture_ = 0;
};

}  // namespace

std::unique_ptr<Device> open_cuda() { return std::make_unique<CudaDevice>(); }

}  // namespace tw

// OpenCL 1.2, through the system's loader. Its objects are all opaque pointers.

#include "device/drivers.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw {
namespace {

using Status = std::int32_t;
using Count = std::uint32_t;
using Flags = std::uint64_t;
using ClObject = void*;

constexpr Flags kGpuType = 1 << 2;
constexpr Flags kAnyType = 0xFFFFFFFF;
constexpr Flags kReadWrite = 1;
constexpr Count kDeviceType = 0x1000;
constexpr Count kDeviceComputeUnits = 0x1002;
constexpr Count kDeviceMaxThreads = 0x1004;
constexpr Count kDeviceMaxAllocation = 0x1010;
constexpr Count kDeviceSharedBytes = 0x1023;
constexpr Count kDeviceName = 0x102B;
constexpr Count kDeviceVersion = 0x102F;
constexpr Count kBuildLog = 0x1183;

const char* explain_opencl(const SharedLibrary& /*library*/, Status status) {
  if (status == -4 || status == -6) return "out of memory";
  if (status == -5) return "out of resources, or an access out of bounds";
  if (status == -54 || status == -55)
    return "the device does not allow blocks of this many threads";
  return nullptr;
}

/// A function that returns a new object, and its status through a last argument.
template <class... Args>
class Maker {
 public:
  Maker(const Driver& driver, const char* name, const char* releaser)
      : make_(driver.library.find<ClObject(Args..., Status*)>(name)),
        release_(driver.library.find<Status(ClObject)>(releaser)),
        driver_(&driver),
        name_(name) {}

  Device::Handle operator()(Args... args) const {
    Status status = 0;
    ClObject object = make_(args..., &status);
    driver_->check(name_, status);
    return {object, [release = release_](ClObject old) {
              if (!is_forked_from_driver()) release(old);
            }};
  }

 private:
  ClObject (*make_)(Args..., Status*);
  Status (*release_)(ClObject);
  const Driver* driver_;
  const char* name_;
};

class OpenClDevice : public Device {
 public:
  OpenClDevice() {
    Count count = 0;
    // With no driver installed, the loader reports an error and no platforms.
    get_platforms_.unchecked(0, nullptr, &count);
    std::vector<ClObject> platforms(count);
    if (count > 0) get_platforms_(count, platforms.data(), nullptr);
    std::vector<ClObject> devices;
    for (ClObject platform : platforms) {
      if (get_devices_.unchecked(platform, kAnyType, 0, nullptr, &count) != 0 || count == 0)
        continue;
      devices.resize(devices.size() + count);
      get_devices_(platform, kAnyType, count, &devices[devices.size() - count], nullptr);
    }
    if (devices.empty())
      fail("OpenCL has no device here. Install your GPU's driver, or PoCL to run on the CPU");
    const auto first_gpu = std::ranges::find_if(
        devices, [&](ClObject each) { return (number(each, kDeviceType) & kGpuType) != 0; });
    const std::optional<size_t> chosen =
        chosen_device(map(devices, [&](ClObject each) { return name_of(each); }));
    device_ = first_gpu != devices.end() && !chosen ? *first_gpu : devices[chosen.value_or(0)];
    context_ = make_context_(nullptr, 1, &device_, nullptr, nullptr);
    queue_ = make_queue_(context_.get(), device_, 0);
  }

  Gpu refine(Gpu promised) const override {
    const auto limit = [&](Count key) { return static_cast<int64_t>(number(device_, key)); };
    promised.max_threads = std::min(promised.max_threads, limit(kDeviceMaxThreads));
    promised.shared_bytes = std::min(promised.shared_bytes, limit(kDeviceSharedBytes));
    // A CPU stands in for a GPU, and should run a GPU's kernels.
    if ((number(device_, kDeviceType) & kGpuType) != 0)
      promised.multiprocessors = limit(kDeviceComputeUnits);
    return promised;
  }

  /// OpenCL's drivers keep what they have compiled themselves.
  std::vector<Handle> compile(const std::string& source, const std::vector<std::string>& names,
                              bool is_intricate, const ImageCache& /*cache*/) override {
    // PoCL 3.1 gets some such code wrong, or aborts on it, if it is optimised first.
    const bool needs_care =
        is_intricate && property(device_, kDeviceVersion).find("PoCL") != std::string::npos;
    const char* options = needs_care ? "-w -cl-opt-disable" : "-w";
    const char* text = source.c_str();
    const Handle program = make_program_(context_.get(), 1, &text, nullptr);
    if (build_.unchecked(program.get(), 1, &device_, options, nullptr, nullptr) != 0) {
      size_t size = 0;
      get_build_info_(program.get(), device_, kBuildLog, 0, nullptr, &size);
      std::string log(size, '\0');
      get_build_info_(program.get(), device_, kBuildLog, size, log.data(), nullptr);
      fail("the OpenCL driver of '{}' cannot compile the kernels:\n{}", name_of(device_),
           log.c_str());
    }
    return map(names,
               [&](const std::string& name) { return make_kernel_(program.get(), name.c_str()); });
  }

  Handle allocate(int64_t bytes) override {
    if (const Flags most = number(device_, kDeviceMaxAllocation); static_cast<Flags>(bytes) > most)
      fail("an array needs {} bytes, but '{}' allows {}", bytes, name_of(device_), most);
    return make_buffer_(context_.get(), kReadWrite, static_cast<size_t>(bytes), nullptr);
  }

  void write(const DeviceSpan& to, const void* from) override {
    write_(queue_.get(), to.memory, 1, to.offset, to.bytes, from, 0, nullptr, nullptr);
  }

  void read(const DeviceSpan& from, void* to) override {
    read_(queue_.get(), from.memory, 1, from.offset, from.bytes, to, 0, nullptr, nullptr);
  }

  void copy(const DeviceSpan& from, const DeviceSpan& to) override {
    copy_(queue_.get(), from.memory, to.memory, from.offset, to.offset, from.bytes, 0, nullptr,
          nullptr);
  }

  void clear(const DeviceSpan& span) override {
    const char zero = 0;
    fill_(queue_.get(), span.memory, &zero, 1, span.offset, span.bytes, 0, nullptr, nullptr);
  }

  /// An argument is a whole buffer.
  bool can_bind(const DeviceSpan& span) const override { return span.offset == 0; }

  void launch(const DeviceLaunch& launch) override {
    ClObject kernel = launch.kernel;
    Count position = 0;
    for (const DeviceSpan& span : launch.buffers)
      set_argument_(kernel, position++, sizeof(span.memory),
                    static_cast<const void*>(&span.memory));
    for (const DeviceScalar& scalar : launch.scalars)
      set_argument_(kernel, position++, scalar.bytes, &scalar.bits);
    std::array<size_t, 3> group{};
    std::array<size_t, 3> all{};
    for (size_t axis = 0; axis < 3; ++axis) {
      group[axis] = static_cast<size_t>(launch.threads[axis]);
      all[axis] = group[axis] * static_cast<size_t>(launch.blocks[axis]);
    }
    launch_(queue_.get(), kernel, 3, nullptr, all.data(), group.data(), 0, nullptr, nullptr);
  }

  void finish() override { finish_(queue_.get()); }

 private:
  Flags number(ClObject device, Count key) const {
    Flags value = 0;
    get_device_info_(device, key, sizeof(value), &value, nullptr);
    return value;
  }

  std::string property(ClObject device, Count key) const {
    std::array<char, 1024> value{};
    get_device_info_(device, key, value.size() - 1, value.data(), nullptr);
    return value.data();
  }

  std::string name_of(ClObject device) const { return property(device, kDeviceName); }

  Driver driver_{"OpenCL",
                 {{"libOpenCL.so.1", "libOpenCL.so", "OpenCL.framework/OpenCL"},
                  "Target 'opencl' needs an OpenCL loader and a driver: on Debian, "
                  "ocl-icd-libopencl1 and your GPU's package, or pocl-opencl-icd for the CPU"},
                 explain_opencl};
  Entry<Count, ClObject*, Count*> get_platforms_{driver_, "clGetPlatformIDs"};
  Entry<ClObject, Flags, Count, ClObject*, Count*> get_devices_{driver_, "clGetDeviceIDs"};
  Entry<ClObject, Count, size_t, void*, size_t*> get_device_info_{driver_, "clGetDeviceInfo"};
  Maker<const void*, Count, const ClObject*, void*, void*> make_context_{driver_, "clCreateContext",
                                                                         "clReleaseContext"};
  Maker<ClObject, ClObject, Flags> make_queue_{driver_, "clCreateCommandQueue",
                                               "clReleaseCommandQueue"};
  Maker<ClObject, Count, const char**, const size_t*> make_program_{
      driver_, "clCreateProgramWithSource", "clReleaseProgram"};
  Entry<ClObject, Count, const ClObject*, const char*, void*, void*> build_{driver_,
                                                                            "clBuildProgram"};
  Entry<ClObject, ClObject, Count, size_t, void*, size_t*> get_build_info_{driver_,
                                                                           "clGetProgramBuildInfo"};
  Maker<ClObject, const char*> make_kernel_{driver_, "clCreateKernel", "clReleaseKernel"};
  Maker<ClObject, Flags, size_t, void*> make_buffer_{driver_, "clCreateBuffer",
                                                     "clReleaseMemObject"};
  Entry<ClObject, ClObject, Count, size_t, size_t, const void*, Count, void*, void*> write_{
      driver_, "clEnqueueWriteBuffer"};
  Entry<ClObject, ClObject, Count, size_t, size_t, void*, Count, void*, void*> read_{
      driver_, "clEnqueueReadBuffer"};
  Entry<ClObject, ClObject, ClObject, size_t, size_t, size_t, Count, void*, void*> copy_{
      driver_, "clEnqueueCopyBuffer"};
  Entry<ClObject, ClObject, const void*, size_t, size_t, size_t, Count, void*, void*> fill_{
      driver_, "clEnqueueFillBuffer"};
  Entry<ClObject, Count, size_t, const void*> set_argument_{driver_, "clSetKernelArg"};
  Entry<ClObject, ClObject, Count, const size_t*, const size_t*, const size_t*, Count, void*, void*>
      launch_{driver_, "clEnqueueNDRangeKernel"};
  Entry<ClObject> finish_{driver_, "clFinish"};

  ClObject device_ = nullptr;
  Handle context_;
  Handle queue_;
};

}  // namespace

std::unique_ptr<Device> open_opencl() { return std::make_unique<OpenClDevice>(); }

}  // namespace tw

// Stands in for libcuda. It is built against NVIDIA's own header, so the names and signatures are
// the real ones. Memory is the host's, and the kernels come from a library for the CPU: the
// one that the mock NVRTC names, or MOCK_KERNELS in place of an image from the real one.
// A stream does its work as late as it may, so that a missing wait shows.

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace {

using Launcher = int (*)(void**, const unsigned*, const unsigned*);

using Work = std::function<void()>;
using Graph = std::deque<Work>;

struct Stream {
  Graph work;
  size_t done = 0;
  bool is_captured = false;
};

struct Event {
  CUstream stream;
  size_t position;
};

auto& streams = *new std::map<CUstream, Stream>;
bool has_failed = false;
auto& argument_counts = *new std::map<CUfunction, size_t>;

int setting(const char* name) { return std::atoi(std::getenv(name)); }

bool is_started = false;
thread_local int depth = 0;
auto& allocations = *new std::map<CUdeviceptr, size_t>;

void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

bool is_allocated(CUdeviceptr address, size_t bytes) {
  auto found = allocations.upper_bound(address);
  if (found == allocations.begin()) return false;
  --found;
  return address + bytes <= found->first + found->second;
}

CUresult queue(CUstream stream, const Work& work) {
  streams[stream].work.push_back(work);
  return depth == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

Event now_on(CUstream stream) { return {stream, streams[stream].done + streams[stream].work.size()}; }

void reach(const Event& event) {
  for (Stream& stream = streams[event.stream]; stream.done < event.position;) {
    const Work next = stream.work.front();
    stream.work.pop_front();
    ++stream.done;
    next();
  }
}

CUresult move(CUstream stream, void* to, const void* from, size_t bytes, bool is_valid, const char* what) {
  // Another library's arrays are not among our allocations.
  if (!is_valid && std::getenv("MOCK_FOREIGN_ARRAYS") == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::fprintf(stderr, "%s %zu\n", what, bytes);
  return queue(stream, [=] { std::memmove(to, from, bytes); });
}

}  // namespace

CUresult cuInit(unsigned flags) {
  is_started = flags == 0 && setting("MOCK_ARCHITECTURE") != 0;
  return is_started ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

// NVRTC asks for these, to use the driver's cache.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "mock failure";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return is_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int position) {
  *device = position;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Mock GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const int architecture = setting("MOCK_ARCHITECTURE");
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return *value = architecture / 10, CUDA_SUCCESS;
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    return *value = architecture % 10, CUDA_SUCCESS;
  if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return *value = 132, CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&is_started);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  ++depth;
  return context == reinterpret_cast<CUcontext>(&is_started) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  return --depth == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const char* bytes = static_cast<const char*>(image);
  const char* library = bytes;
  if (access(bytes, R_OK) != 0) {
    const bool is_cubin = std::memcmp(bytes, "\177ELF", 4) == 0;
    if (!is_cubin && std::strstr(bytes, ".entry") == nullptr) return CUDA_ERROR_INVALID_IMAGE;
    std::fprintf(stderr, "loaded %s\n", is_cubin ? "cubin" : "ptx");
    library = std::getenv("MOCK_KERNELS");
  }
  *module = static_cast<CUmodule>(dlopen(library, RTLD_NOW));
  return depth == 1 && *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = static_cast<CUfunction>(dlsym(module, (std::string("launch_") + name).c_str()));
  if (*function == nullptr) return CUDA_ERROR_NOT_FOUND;
  argument_counts[*function] = *static_cast<size_t*>(dlsym(module, (std::string("count_") + name).c_str()));
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  if (depth != 1 || bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(std::memset(std::malloc(bytes), 0xFF, bytes));
  allocations[*address] = bytes;
  std::fprintf(stderr, "allocated %zu\n", bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  if (depth != 1 || allocations.erase(address) != 1) std::abort();
  std::free(host(address));
  std::fprintf(stderr, "freed\n");
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  const CUresult status = cuMemcpyHtoDAsync(to, from, bytes, CU_STREAM_LEGACY);
  return status != CUDA_SUCCESS ? status : cuStreamSynchronize(CU_STREAM_LEGACY);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return move(stream, host(to), from, bytes, is_allocated(to, bytes), "sent");
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return move(stream, to, host(from), bytes, is_allocated(from, bytes), "fetched");
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return move(stream, host(to), host(from), bytes,
              is_allocated(to, bytes) && is_allocated(from, bytes), "copied");
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  if (!is_allocated(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return queue(stream, [=] { std::memset(host(to), value, bytes); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned x, unsigned y, unsigned z,
                        unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  if (shared_bytes != 0 || extra != nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Only the kernel knows how many arguments it has, and each fits in a word.
  std::vector<unsigned long> values;
  for (size_t i = 0; i < argument_counts.at(function); ++i)
    values.push_back(*static_cast<unsigned long*>(arguments[i]));
  if (!streams[stream].is_captured) std::fprintf(stderr, "launched\n");
  return queue(stream, [=]() mutable {
    std::vector<void*> places;
    for (unsigned long& value : values) places.push_back(&value);
    const unsigned grid[] = {blocks_x, blocks_y, blocks_z};
    const unsigned size[] = {x, y, z};
    has_failed |= reinterpret_cast<Launcher>(function)(places.data(), grid, size) != 0;
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = reinterpret_cast<CUstream>(new char);
  return flags == CU_STREAM_NON_BLOCKING ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamDestroy(CUstream stream) {
  streams.erase(stream);
  return delete reinterpret_cast<char*>(stream), CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  streams[stream].is_captured = true;
  return stream != CU_STREAM_LEGACY && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = reinterpret_cast<CUgraph>(new Graph(std::exchange(streams[stream], {}).work));
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) { return delete reinterpret_cast<Graph*>(graph), CUDA_SUCCESS; }

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
  return *ready = reinterpret_cast<CUgraphExec>(new Graph(*reinterpret_cast<Graph*>(graph))), CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) { return delete reinterpret_cast<Graph*>(ready), CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  std::fprintf(stderr, "replayed\n");
  return queue(stream, [all = *reinterpret_cast<Graph*>(ready)] {
    for (const Work& each : all) each();
  });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return *event = reinterpret_cast<CUevent>(new Event), CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) { return delete reinterpret_cast<Event*>(event), CUDA_SUCCESS; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return *reinterpret_cast<Event*>(event) = now_on(stream), CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return queue(stream, [awaited = *reinterpret_cast<Event*>(event)] { reach(awaited); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  reach(now_on(stream));
  return has_failed ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  for (const auto& entry : streams) reach(now_on(entry.first));
  return depth == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

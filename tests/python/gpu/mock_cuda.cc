// Stands in for libcuda. It is built against NVIDIA's own header, so the names and signatures are
// the real ones. Memory is the host's, and the kernels come from a library for the CPU: the
// one that the mock NVRTC names, or MOCK_KERNELS in place of an image from the real one.

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

namespace {

using Launcher = int (*)(void**, const unsigned*, const unsigned*);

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

CUresult move(void* to, const void* from, size_t bytes, bool is_valid, const char* what) {
  if (depth != 1) return CUDA_ERROR_INVALID_CONTEXT;
  if (!is_valid) return CUDA_ERROR_INVALID_VALUE;
  std::fprintf(stderr, "%s %zu\n", what, bytes);
  std::memmove(to, from, bytes);
  return CUDA_SUCCESS;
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
  return *function != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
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
  return move(host(to), from, bytes, is_allocated(to, bytes), "sent");
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return move(to, host(from), bytes, is_allocated(from, bytes), "fetched");
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return move(host(to), host(from), bytes, is_allocated(to, bytes) && is_allocated(from, bytes),
              "copied");
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y,
                        unsigned blocks_z, unsigned x, unsigned y, unsigned z,
                        unsigned shared_bytes, CUstream stream, void** arguments, void** extra) {
  if (depth != 1 || shared_bytes != 0 || stream != nullptr || extra != nullptr)
    return CUDA_ERROR_INVALID_VALUE;
  const unsigned grid[] = {blocks_x, blocks_y, blocks_z};
  const unsigned size[] = {x, y, z};
  return reinterpret_cast<Launcher>(function)(arguments, grid, size) == 0
             ? CUDA_SUCCESS
             : CUDA_ERROR_LAUNCH_FAILED;
}

CUresult cuStreamSynchronize(CUstream) {
  return depth == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// NVIDIA's compiler for CUDA source, from pip's package or from the CUDA toolkit.

#include "device/nvrtc.h"

#include <filesystem>

#include "device/drivers.h"
#include "support/algorithm.h"
#include "support/error.h"

namespace tw {
namespace {

namespace fs = std::filesystem;

/// In order, and none if there is no such folder.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> files(fs::directory_iterator(folder, ignored), fs::directory_iterator());
  std::ranges::sort(files);
  return files;
}

/// pip puts NVIDIA's libraries in nvidia/*/lib, beside the package whose extension this code is in.
std::vector<fs::path> packages_of_nvidia() {
  const fs::path binary = own_binary();
  if (!binary.filename().string().starts_with("_core.")) return {};
  return files_in(binary.parent_path().parent_path() / "nvidia");
}

/// pip's comes first, as in PyTorch, whose build was chosen to suit the driver.
SharedLibrary load_nvrtc() {
  const std::vector<std::string> names = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2",
                                          "libnvrtc.so"};
  const char* advice =
      "Target 'cuda' needs NVRTC: pip's nvidia-cuda-nvrtc, or the CUDA toolkit's on the library "
      "path";
  std::vector<std::string> files;
  for (const std::string& name : names) {
    for (const fs::path& package : packages_of_nvidia()) {
      std::error_code ignored;
      if (fs::exists(package / "lib" / name, ignored)) files.push_back(package / "lib" / name);
    }
  }
  SharedLibrary library(concat(files, names), advice);
  // NVRTC opens its built-in functions by name alone, which finds them once they are loaded.
  for (const fs::path& file : files_in(fs::path(library.path()).parent_path())) {
    if (file.filename().string().starts_with("libnvrtc-builtins.so"))
      const SharedLibrary builtins({file.string()}, advice);
  }
  return library;
}

class Nvrtc {
 public:
  std::string compile(const std::string& source, int architecture) const {
    int count = 0;
    count_architectures_(&count);
    std::vector<int> known(static_cast<size_t>(count));
    get_architectures_(known.data());
    std::erase_if(known, [&](int each) { return each > architecture; });
    if (known.empty()) fail("this NVRTC is too new for a GPU of architecture sm_{}", architecture);
    const int closest = std::ranges::max(known);
    const bool is_exact = closest == architecture;
    const std::string target =
        fmt::format("--gpu-architecture={}_{}", is_exact ? "sm" : "compute", closest);
    const std::array options = {target.c_str(), "--fmad=false"};

    void* program = nullptr;
    create_(&program, source.c_str(), "tilewright.cu", 0, nullptr, nullptr);
    const std::shared_ptr<void*> cleanup(&program, destroy_.unchecked);
    if (compile_.unchecked(program, options.size(), options.data()) != 0)
      fail("NVRTC cannot compile the kernels:\n{}", fetch(program, "nvrtcGetProgramLog").c_str());
    return fetch(program, is_exact ? "nvrtcGetCUBIN" : "nvrtcGetPTX");
  }

  /// Stands for the compiler.
  std::string identity() const {
    int major = 0;
    int minor = 0;
    get_version_(&major, &minor);
    return fmt::format("{} {}.{}", driver_.library.path(), major, minor);
  }

 private:
  std::string fetch(void* program, const std::string& getter) const {
    size_t size = 0;
    Entry<void*, size_t*>(driver_, (getter + "Size").c_str())(program, &size);
    std::string text(size, '\0');
    Entry<void*, char*>(driver_, getter.c_str())(program, text.data());
    return text;
  }

  Driver driver_{"NVRTC", load_nvrtc(), [](const SharedLibrary& library, int status) {
                   return library.find<const char*(int)>("nvrtcGetErrorString")(status);
                 }};
  Entry<int*, int*> get_version_{driver_, "nvrtcVersion"};
  Entry<int*> count_architectures_{driver_, "nvrtcGetNumSupportedArchs"};
  Entry<int*> get_architectures_{driver_, "nvrtcGetSupportedArchs"};
  Entry<void**, const char*, const char*, int, void*, void*> create_{driver_, "nvrtcCreateProgram"};
  Entry<void*, int, const char* const*> compile_{driver_, "nvrtcCompileProgram"};
  Entry<void**> destroy_{driver_, "nvrtcDestroyProgram"};
};

}  // namespace

std::string compile_cuda(const std::string& source, int architecture, const ImageCache& cache) {
  const Nvrtc compiler;
  return cache(digest_of_parts({compiler.identity(), std::to_string(architecture), source}),
               [&] { return compiler.compile(source, architecture); });
}

}  // namespace tw

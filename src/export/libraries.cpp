#include "export/libraries.h"

#include <fmt/core.h>

#include "codegen/llvm/assemble.h"
#include "export/linker.h"

namespace tw {
namespace {

/// Functions by the version that they have in glibc 2.17 on x86-64. On AArch64, all have 2.17.
using Functions = std::map<std::string, std::vector<std::string>>;

const Functions& libc_functions() {
  static const Functions functions = {{"2.2.5", {"__cxa_finalize", "__errno_location",
                                                 "bcmp",           "calloc",
                                                 "close",          "free",
                                                 "lseek",          "madvise",
                                                 "malloc",         "memchr",
                                                 "memcmp",         "memmove",
                                                 "memset",         "mmap",
                                                 "mremap",         "munmap",
                                                 "open",           "read",
                                                 "realloc",        "sched_yield",
                                                 "sigfillset",     "snprintf",
                                                 "strchr",         "strcmp",
                                                 "strcspn",        "strerror",
                                                 "strlen",         "strstr",
                                                 "sysconf"}},
                                      {"2.3.2", {"__register_atfork"}},
                                      {"2.3.4", {"sched_getaffinity"}},
                                      {"2.6", {"__sched_cpucount"}},
                                      {"2.14", {"memcpy"}},
                                      {"2.16", {"aligned_alloc", "getauxval"}},
                                      {"2.17", {"clock_gettime"}}};
  return functions;
}

const Functions& pthread_functions() {
  static const Functions functions = {
      {"2.2.5",
       {"pthread_create", "pthread_join", "pthread_mutex_init", "pthread_mutex_lock",
        "pthread_mutex_unlock", "pthread_once", "pthread_sigmask"}},
      {"2.3.2", {"pthread_cond_broadcast", "pthread_cond_init", "pthread_cond_wait"}}};
  return functions;
}

/// What a C toolchain would add: glibc leaves pthread_atfork to each library, so that the handlers
/// go when the library is unloaded.
constexpr std::string_view kStartFiles = R"(
@handle = internal global i8 0
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)
declare void @__cxa_finalize(ptr)
define hidden i32 @pthread_atfork(ptr %before, ptr %parent, ptr %child) nounwind {
  %status = call i32 @__register_atfork(ptr %before, ptr %parent, ptr %child, ptr @handle)
  ret i32 %status
}
define hidden void @_fini() nounwind {
  call void @__cxa_finalize(ptr @handle)
  ret void
}
)";

/// Stands in for a library of the target system, with empty functions of the right versions.
std::string make_stub(const std::string& file_name, const Functions& functions,
                      Architecture architecture) {
  std::string code;
  std::map<std::string, std::string> lists;
  for (const auto& [version, names] : functions) {
    for (const std::string& name : names) {
      code += fmt::format("define void @{}() {{ ret void }}\n", name);
      lists[architecture == Architecture::X86 ? version : "2.17"] += name + "; ";
    }
  }
  std::string script;
  for (const auto& [version, list] : lists)
    script += fmt::format("GLIBC_{} {{ global: {}}};\n", version, list);
  return run_linker({"-shared", "-soname", file_name, "--version-script", "versions", "stub.o"},
                    {{"versions", script}, {"stub.o", assemble({code}, architecture)}});
}

}  // namespace

std::string merge_objects(const std::vector<std::string>& objects) {
  std::vector<std::string> arguments = {"--relocatable"};
  std::map<std::string, std::string> files;
  for (const std::string& object : objects)
    files[arguments.emplace_back(fmt::format("{}.o", files.size()))] = object;
  return run_linker(arguments, files);
}

std::string make_shared_library(const std::string& object, Architecture architecture,
                                const std::string& file_name, const std::string& prefix) {
  return run_linker(
      {"-shared", "-soname", file_name, "--version-script", "versions", "--no-undefined", "-z",
       "now", "--eh-frame-hdr", "model.o", "start.o", "pthread.so", "c.so"},
      {{"versions", fmt::format("{{ global: {}*; local: *; }};\n", prefix)},
       {"model.o", object},
       {"start.o", assemble({kStartFiles}, architecture)},
       {"pthread.so", make_stub("libpthread.so.0", pthread_functions(), architecture)},
       {"c.so", make_stub("libc.so.6", libc_functions(), architecture)}});
}

}  // namespace tw

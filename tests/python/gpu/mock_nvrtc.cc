// Stands in for NVRTC. The command MOCK_COMPILER builds the source for the CPU, and the image is
// the path of that library, which the mock driver opens.

#include <nvrtc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

struct _nvrtcProgram {
  std::string source;
  std::string library;
};

const char* nvrtcGetErrorString(nvrtcResult) { return "mock failure"; }

nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0, NVRTC_SUCCESS; }

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = 1, NVRTC_SUCCESS; }

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return *architectures = std::atoi(std::getenv("MOCK_ARCHITECTURE")), NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  static int count = 0;
  const std::string name = std::to_string(getpid()) + "-" + std::to_string(++count) + ".so";
  *program = new _nvrtcProgram{source, std::getenv("MOCK_FOLDER") + ("/" + name)};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) { return delete *program, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  FILE* input = popen((std::getenv("MOCK_COMPILER") + (" " + program->library)).c_str(), "w");
  std::fputs(program->source.c_str(), input);
  return pclose(input) == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

// The compiler's messages have gone to standard error.
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram, size_t* size) { return *size = 1, NVRTC_SUCCESS; }

nvrtcResult nvrtcGetProgramLog(nvrtcProgram, char* log) { return *log = 0, NVRTC_SUCCESS; }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return *size = program->library.size() + 1, NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  return std::strcpy(image, program->library.c_str()), NVRTC_SUCCESS;
}

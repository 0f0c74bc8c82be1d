// Runs a cross-compiled model with the real runtime. The same-bits test builds it for AArch64.
// Usage: runner THREADS OUTPUT_BYTES < arrays > output
// The arrays are the initial weights, the model's input, then the inputs of `prepare`. Each is its
// size in bytes, its rank, its extents and its data.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "runtime/arena.h"
#include "runtime/pool.h"

extern "C" std::int32_t prepare(TwContext* context, const TwTensor* inputs, void* weights);
extern "C" std::int32_t run(TwContext* context, const TwTensor* inputs, void* weights);

namespace {

struct Array {
  std::vector<std::int64_t> dims;
  std::vector<char> data;
};

template <class T>
bool read(std::vector<T>& items, std::int64_t count) {
  items.resize(static_cast<std::size_t>(count));
  return std::fread(items.data(), sizeof(T), items.size(), stdin) == items.size();
}

TwPool* pool = nullptr;
TwArena arena = {};
std::vector<char> output;

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): running out of memory may end a test program.
int main(int /*argc*/, char** argv) {
  std::vector<Array> arrays;
  for (std::vector<std::int64_t> header; read(header, 2);) {
    Array& array = arrays.emplace_back();
    if (!read(array.dims, header[1]) || !read(array.data, header[0])) return 1;
  }
  std::vector<TwTensor> tensors;
  for (Array& array : arrays) tensors.push_back({array.data.data(), array.dims.data()});
  output.resize(std::strtoul(argv[2], nullptr, 10));

  TwContext context = {};
  context.workers = std::strtol(argv[1], nullptr, 10);
  pool = tw_pool_create(context.workers);
  context.parallel_for = [](TwContext*, TwTask task, const void* closure, std::int64_t count) {
    tw_pool_run(pool, task, closure, count);
  };
  context.reserve = [](TwContext*, std::int64_t region, std::int64_t bytes) {
    return tw_arena_reserve(&arena, region, bytes);
  };
  context.make_output = [](TwContext*, std::int64_t, const std::int64_t*) -> void* {
    return output.data();
  };
  context.report = [](TwContext*, const char* message, const std::int64_t*) {
    std::fputs(message, stderr);
  };
  if (prepare(&context, tensors.data() + 2, tensors[0].data) != 0 ||
      run(&context, &tensors[1], tensors[0].data) != 0)
    return 1;
  return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : 1;
}

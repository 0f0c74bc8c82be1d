#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "helpers/compiled.h"
#include "helpers/graphs.h"

// Sanitizers bring their own malloc, which cannot be wrapped in this way.
#if defined(__GLIBC__) && !defined(TILEWRIGHT_SANITIZED)

namespace {
std::atomic<std::int64_t> allocations = 0;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" void* __libc_malloc(std::size_t size);
extern "C" __attribute__((visibility("default"))) void* malloc(std::size_t size) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return __libc_malloc(size);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

#include <sys/resource.h>

namespace tw::testing {
namespace {

int64_t page_faults() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

TEST(Run, AllocatesNothingButItsOutputsAfterTheFirstCall) {
  Target target = Target::named("cpu");
  target.threads = 2;
  const Graph graph = convolutional_model();
  const auto model = load_graph(graph, target);
  const Tensor input = random_tensor(input_dims(graph, 2), 1);
  const std::vector<TensorView> inputs = {TensorView::of(input)};
  std::vector<Tensor> outputs(1);
  const int64_t at_start = allocations;
  model->run(inputs, outputs);
  const int64_t after_first = allocations;
  ASSERT_GT(after_first, at_start) << "the counter does not see allocations";

  constexpr int kCalls = 200;
  const int64_t faults = page_faults();
  for (int i = 0; i < kCalls; ++i) model->run(inputs, outputs);
  EXPECT_EQ(allocations, after_first);
  // Mapping the arena again would fault in every call. A worker's first task may fault once.
  EXPECT_LT(page_faults() - faults, kCalls);
}

}  // namespace
}  // namespace tw::testing

#endif

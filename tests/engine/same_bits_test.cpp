// A result depends on the program and its inputs alone.

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "compile/machine_code.h"
#include "helpers/compiled.h"
#include "helpers/graphs.h"
#include "helpers/missing.h"
#include "import/fx/importer.h"
#include "support/error.h"
#include "support/files.h"

namespace tw::testing {
namespace {

constexpr int64_t kBatch = 3;

std::string bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()};
}

/// This machine's instructions, with the tiles of `shape_of`. LLVM splits vectors that are too
/// wide.
Target host_shaped_like(const char* shape_of, int threads) {
  Target target = Target::named("cpu");
  target.shape = Target::named(shape_of).shape;
  target.threads = threads;
  return target;
}

bool succeeds(const std::string& command) { return std::system(command.c_str()) == 0; }

class SameBits : public ::testing::TestWithParam<std::pair<const char*, Graph (*)()>> {
 protected:
  std::string run(const Target& target, const Tensor& x) const {
    return bytes_of(load_graph(graph, target)->run({{"x", x}})[0].tensor);
  }

  Graph graph = GetParam().second();
  Tensor input = random_tensor(input_dims(graph, kBatch), 1);
  std::string expected = run(host_shaped_like("cpu", 1), input);
};

TEST_P(SameBits, WithEveryScheduleAndThreadCount) {
  for (const char* shape : {"x86-64-v3", "x86-64-v4", "aarch64"}) {
    for (const int threads : {1, 2, 3, 7}) {
      EXPECT_TRUE(run(host_shaped_like(shape, threads), input) == expected)
          << shape << " on " << threads;
    }
  }
}

TEST_P(SameBits, WithEverySettingOfTheTuner) {
  // Each build turns every knob, to a value that it has not had.
  std::vector<Settings> builds;
  std::map<std::string, size_t> turns;
  for (const auto& setting : knob_settings()) {
    const size_t turn = turns[setting.first]++;
    builds.resize(std::max(builds.size(), turn + 1));
    builds[turn].insert(setting);
  }
  const Target target = host_shaped_like("cpu", 2);
  const Module module = build_program(graph, target, {.last = Phase::Planning}).module;
  for (const Settings& settings : builds) {
    BuildOptions how;
    for (const ModuleKernel& kernel : module.kernels) {
      if (kernel.problem.source.body) how.tuned[kernel.problem.key()] = settings;
    }
    const auto model = tw::load_graph([&] { return graph; }, target, how);
    EXPECT_TRUE(bytes_of(model->run({{"x", input}})[0].tensor) == expected) << to_text(settings);
  }
}

TEST_P(SameBits, WithEveryInstructionSetThatRunsHere) {
  int count = 0;
  for (const char* name : {"x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "aarch64",
                           "aarch64-dotprod", "aarch64-i8mm"}) {
    const Target target = Target::named(name);
    try {
      target.require_runnable();
    } catch (const Error&) {
      continue;
    }
    ++count;
    EXPECT_TRUE(run(target, input) == expected) << name;
  }
  if (count == 0) GTEST_SKIP() << "this CPU has none of the named instruction sets";
}

TEST_P(SameBits, AloneAndInsideABatch) {
  const size_t row_bytes = input.byte_size() / kBatch;
  const Tensor last_row(kFloat32, input_dims(graph, 1), input.data() + (kBatch - 1) * row_bytes);
  EXPECT_TRUE(run(host_shaped_like("cpu", 2), last_row) ==
              expected.substr(expected.size() / kBatch * (kBatch - 1)));
}

std::string runner_input(const Module& module, const Tensor& input) {
  const Tensor weights = Tensor::zeros(kUInt8, {module.weight_bytes});
  for (const auto& [offset, tensor] : module.copied_weights)
    std::copy_n(tensor.data(), tensor.byte_size(), weights.data() + offset);
  std::string stream;
  for (const Tensor& tensor : concat({weights, input}, module.prepare_inputs)) {
    Dims header = concat({static_cast<int64_t>(tensor.byte_size()), std::ssize(tensor.dims())},
                         tensor.dims());
    stream += bytes_of({kInt64, {std::ssize(header)}, header.data()}) + bytes_of(tensor);
  }
  return stream;
}

void expect_under_emulation(const char* name, const Graph& graph, const Tensor& input,
                            const std::string& expected) {
  if (!succeeds(
          "command -v qemu-aarch64 >/dev/null && command -v aarch64-linux-gnu-g++ >/dev/null")) {
    TW_SKIP_FOR_LACK_OF("the packages qemu-user and g++-aarch64-linux-gnu");
  }
  std::string folder = std::filesystem::temp_directory_path() / "tilewright-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  Target target = Target::named(name);
  target.threads = 3;
  const Module module = build_program(graph, target, {.last = Phase::Planning}).module;
  int count = 0;
  const MachineCode code = generate_code(module, CodeForm::Object, target);
  for (const std::string& object : concat(code.prepare, code.run))
    write_file(fmt::format("{}/{}.o", folder, count++), object);
  write_file(folder + "/input", runner_input(module, input));
  ASSERT_TRUE(
      succeeds(fmt::format("cd '{0}' && aarch64-linux-gnu-g++ -std=c++20 -static -pthread "
                           "-I'{1}/src' '{1}/tests/engine/aarch64_runner.cpp' "
                           "'{1}/src/runtime/pool.cpp' '{1}/src/runtime/arena.cpp' *.o -o runner "
                           "&& qemu-aarch64 ./runner 3 {2} < input > output",
                           folder, TILEWRIGHT_SOURCE_DIR, expected.size())));
  EXPECT_TRUE(map_file(folder + "/output").view == expected) << name;
  std::filesystem::remove_all(folder);
}

TEST_P(SameBits, OnAArch64UnderEmulation) {
  expect_under_emulation("aarch64", graph, input, expected);
  if (GetParam().second != &quantized_model && GetParam().second != &integer_model) return;
  for (const char* name : {"aarch64-dotprod", "aarch64-i8mm"})
    expect_under_emulation(name, graph, input, expected);
}

TEST(TrainingSameBits, WithOtherRegistersThreadsAndInstructions) {
  const Bytes text = map_file(TILEWRIGHT_SOURCE_DIR "/tests/graphs/training_step.json");
  const Graph graph = fx::import_fx({std::string(text.view)}, {});
  const Tensor input = random_tensor(input_dims(graph, 2), 1);
  const auto run = [&](const char* shape, int threads) {
    return bytes_of(
        load_graph(graph, host_shaped_like(shape, threads))->run({{"x", input}})[0].tensor);
  };
  const std::string expected = run("x86-64-v3", 1);
  EXPECT_TRUE(run("x86-64-v3", 3) == expected);
  EXPECT_TRUE(run("x86-64-v4", 2) == expected);
  expect_under_emulation("aarch64", graph, input, expected);
}

INSTANTIATE_TEST_SUITE_P(Models, SameBits,
                         ::testing::Values(std::pair("Convolutional", &convolutional_model),
                                           std::pair("Transformer", &transformer_model),
                                           std::pair("LongReduction", &long_reduction_model),
                                           std::pair("Quantized", &quantized_model),
                                           std::pair("Integer", &integer_model)),
                         [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace tw::testing

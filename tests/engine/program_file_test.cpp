// Weights that are mapped from the cache. tests/python/test_cache.py covers those that are copied.

#include "program/program_file.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "support/scratch_folder.h"

namespace tw {
namespace {

constexpr int64_t kBytes = (5 << 20) + 123;
constexpr size_t kAlwaysMapped = 1;

class MappedProgram : public ::testing::Test {
 protected:
  MappedProgram() {
    for (int64_t i = 0; i < kBytes; i += 997) program.weights.set(i, static_cast<char>(i % 251));
    expected = bytes_of(program);
  }

  static std::string bytes_of(const Program& of) {
    return {reinterpret_cast<const char*>(of.weights.data()), of.weights.byte_size()};
  }

  ScratchFolder folder;
  std::string path = folder / "entry";
  Program program{.weights = allocate_weights(kBytes)};
  std::string expected;
};

TEST_F(MappedProgram, KeepsItsWeightsWhenTheEntryIsRemoved) {
  write_program(path, program, kAlwaysMapped);
  const Program read = read_program(path, kAlwaysMapped).value();
  std::filesystem::remove(path);
  EXPECT_TRUE(bytes_of(program) == expected);
  EXPECT_TRUE(bytes_of(read) == expected);
}

TEST_F(MappedProgram, IsRefusedIfDamaged) {
  write_program(path, program, kAlwaysMapped);
  std::fstream(path).seekp(-9, std::ios::end).put('x');
  EXPECT_FALSE(read_program(path, kAlwaysMapped));
  std::filesystem::resize_file(path, kBytes / 2);
  EXPECT_FALSE(read_program(path, kAlwaysMapped));
}

TEST_F(MappedProgram, KeepsItsWeightsWhenTheDiskFills) {
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {kBytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THROW(write_program(path, program, kAlwaysMapped), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(bytes_of(program) == expected);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace tw

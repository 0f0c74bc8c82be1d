#pragma once

// Checking, showing and timing any source, as the command line does.

#include "tilewright/kernels.h"
#include "tilewright/language.h"

#pragma GCC visibility push(default)

namespace tilewright {

/// The argument of the functions below, which is made for one call.
class Source : public detail::Handle {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  /// An ONNX file, a kernel's script, a GGUF file, or an exported folder, whose code this runs.
  Source(const std::filesystem::path& path, const Options& options = {});
  Source(const char* path, const Options& options = {});
  /// The bytes of an ONNX model.
  Source(std::span<const std::byte> bytes, const Options& options = {});
  Source(const PrimFunc& func, const Options& options = {});
  Source(const Schedule& schedule, const Options& options = {});
  // These three have the options that they were compiled with.
  Source(const Model& model);
  Source(const Kernel& kernel);
  Source(const LanguageModel& model);
  // NOLINTEND(google-explicit-constructor)
};

struct DeclaredArray {
  std::string name;
  std::string dtype;
  /// An open extent is its name or its formula.
  std::vector<std::variant<std::int64_t, std::string>> shape;
};

struct Report {
  std::vector<DeclaredArray> inputs;
  std::vector<DeclaredArray> outputs;
  /// Each reason why the source cannot be compiled.
  std::vector<std::string> blockers;
  /// What `tilewright check` prints.
  std::string text;
};

/// Goes on after a blocker, and compiles nothing.
Report check(const Source& source);

/// `stage` is "graph", "plan", "schedule", "lowered", "llvm" or "asm", or for a GPU "source". By
/// default it is the graph, or a GPU's source.
std::string show(const Source& source, std::string_view stage = "");

struct BenchOptions {
  /// Those that are left out are random.
  std::vector<NamedArray> inputs = {};
  /// For inputs that are left out and have open extents.
  std::map<std::string, Shape> shapes = {};
  /// A kernel's scalar parameters and sizes.
  std::map<std::string, std::variant<std::int64_t, double>> numbers = {};
  /// About how long to go on for.
  double seconds = 2;
  bool profile = false;
  /// If not empty, gets a timeline of the kernels, which Perfetto opens.
  std::filesystem::path trace = {};
};

struct KernelTime {
  /// As `show` calls it.
  std::string name;
  /// Those that were fused into it.
  std::vector<std::string> nodes;
  double seconds = 0;
  /// Zero if unknown.
  double flops = 0;
  /// If it has several stages: the result and the seconds of each. They are sampled, so a short one
  /// may be missing.
  std::vector<std::pair<std::string, double>> stages = {};
};

struct Timing {
  /// The length of a language model's prompt or generation, and otherwise zero.
  std::int64_t tokens = 0;
  std::size_t runs = 0;
  /// The median.
  double seconds = 0;
  double fastest_seconds = 0;
  /// Empty unless profiled.
  std::vector<KernelTime> kernels;
};

/// Under "run", or for a language model under "prompt" and "generation".
std::map<std::string, Timing> bench(const Source& source, const BenchOptions& options = {});

}  // namespace tilewright

#pragma GCC visibility pop

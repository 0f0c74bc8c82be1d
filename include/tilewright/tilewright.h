#pragma once

// Tilewright's C++ interface for models. It mirrors the Python one.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace tilewright {

/// Any failure. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bug in Tilewright, which no input should be able to cause.
class InternalError : public Error {
 public:
  using Error::Error;
};

using Shape = std::vector<std::int64_t>;

/// A dense row-major array.
struct Array {
  /// NumPy's name for the element type, such as "float32".
  std::string dtype;
  Shape shape;
  void* data = nullptr;
  /// Keeps `data` alive. It is null if the caller does that.
  std::shared_ptr<const void> owner;
};

struct NamedArray {
  std::string name;
  Array array;
};

namespace detail {

struct Access;

/// Holds an object of the library's own, so that this header shows none of its types.
class Handle {
  friend struct Access;
  std::shared_ptr<void> content_;
};

}  // namespace detail

/// Loops and blocks over arrays. It never changes. <tilewright/kernels.h> makes and uses them.
class PrimFunc : public detail::Handle {
 public:
  /// TensorIR text that parses back to an equal function.
  std::string script() const;
};

struct Options {
  /// By default, as many as can run at once.
  std::optional<int> threads;
  std::string target = "cpu";
  /// Fixes the shapes of inputs, by name, that the model leaves open.
  std::map<std::string, Shape> shapes;
  /// Turning this off trades speed for memory in 3x3 convolutions.
  bool winograd = true;
  /// Binds operators, named as in "my.domain::Op", to functions.
  std::map<std::string, PrimFunc> ops = {};
  /// For `compile`: seconds to search for faster kernels with the same bits, on made-up inputs.
  double tune = 0;
};

struct ExportOptions {
  /// By default, the one compiled for. With several, the library picks when it loads.
  std::vector<std::string> targets;
  /// What its files and functions are called after. By default, the model's file or the kernel.
  std::string name;
};

/// A compiled model. Copies share it, and several threads may run it at once.
class Model : public detail::Handle {
 public:
  /// Returns the outputs in the model's order. Those named in `out` are written there.
  std::vector<NamedArray> run(const std::vector<NamedArray>& inputs,
                              const std::vector<NamedArray>& out = {}) const;
  /// What the rules chose and refused for each kernel, and any warning of heavy scalar work.
  std::string explain() const;
  /// Writes a folder with a C library, its header and its weights.
  void export_to(const std::filesystem::path& folder, const ExportOptions& options = {}) const;
};

/// Compiles an ONNX model from a file, or from its bytes.
Model compile(const std::filesystem::path& path, const Options& options = {});
Model compile(std::span<const std::byte> bytes, const Options& options = {});

/// The model in an exported folder. This runs the folder's code.
Model load(const std::filesystem::path& folder, std::optional<int> threads = {});

}  // namespace tilewright

#pragma GCC visibility pop

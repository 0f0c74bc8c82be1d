#pragma once

// A GGUF file: settings by key, and tensors that stay where they are mapped.

#include <map>
#include <optional>

#include "support/files.h"
#include "support/tensor.h"

namespace tw::gguf {

struct TensorInfo {
  /// Row-major, which is the reverse of the file's order.
  Dims dims;
  /// GGML's number for the element type.
  std::uint32_t type = 0;
  /// Empty if the type is not one of ours.
  Bytes data;
};

class File {
 public:
  /// Reads the header, and checks that each tensor lies within the bytes.
  explicit File(const Bytes& bytes);

  /// Takes over the tensors of the next part of a split model.
  void add_part(const File& part);

  /// Of each part.
  const std::vector<Bytes>& parts() const { return parts_; }
  const std::map<std::string_view, TensorInfo>& tensors() const { return tensors_; }

  std::vector<std::string> keys() const;
  bool has(std::string_view key) const { return values_.contains(key); }
  // These fail if the value is of another kind, or is absent and has no fallback. A bool is an
  // integer, and a lone value is a list of one.
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  std::string_view text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<double> reals(std::string_view key) const;
  std::vector<std::string_view> texts(std::string_view key) const;

 private:
  /// Items of one type, still encoded.
  struct Value {
    std::uint32_t type = 0;
    uint64_t count = 1;
    std::string_view data;
  };

  const Value& find(std::string_view key) const;

  std::vector<Bytes> parts_;
  std::map<std::string_view, Value> values_;
  std::map<std::string_view, TensorInfo> tensors_;
};

/// That of a split model's part, from that of its first: "name-00001-of-00003.gguf".
std::string path_of_part(const std::string& first, size_t part, size_t parts);

/// Maps and reads it, with any further parts. An error names the path.
File read_file(const std::string& path);

}  // namespace tw::gguf

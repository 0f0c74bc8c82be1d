#pragma once

// A GGUF file: settings by key, and tensors that stay where they are mapped. Models in other forms
// are read into one, with GGUF's names.

#include <deque>
#include <functional>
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
  /// Gives nothing if the type is not one of ours. It may have to convert, so it can take long.
  std::function<Bytes()> read;
};

/// A file on disk that a model comes from.
struct FilePart {
  std::string path;
  Bytes bytes;
};

class File {
 public:
  File() = default;
  /// Reads the header, and checks that each tensor lies within the bytes.
  explicit File(const Bytes& bytes, const std::string& path = "");

  /// Takes over the tensors of the next part of a split model.
  void join(const File& part);
  /// Maps a file, and keeps it among the parts.
  Bytes add_part(const std::string& path);
  // These four replace what has that name.
  void set_tensor(std::string_view name, TensorInfo tensor);
  void set_integers(std::string_view key, const std::vector<int64_t>& values);
  void set_reals(std::string_view key, const std::vector<double>& values);
  void set_texts(std::string_view key, const std::vector<std::string>& values);

  const std::vector<FilePart>& parts() const { return parts_; }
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

  /// Whether the weights are as transformers has them. GGUF reorders some families' heads.
  bool has_folder_order = false;

 private:
  /// Items of one type, still encoded.
  struct Value {
    std::uint32_t type = 0;
    uint64_t count = 1;
    std::string_view data;
  };

  const Value& find(std::string_view key) const;
  std::string_view keep(std::string_view bytes) { return added_->emplace_back(bytes); }

  std::vector<FilePart> parts_;
  /// What the views below point into, if not into a part. Copies share it.
  std::shared_ptr<std::deque<std::string>> added_ = std::make_shared<std::deque<std::string>>();
  std::map<std::string_view, Value> values_;
  std::map<std::string_view, TensorInfo> tensors_;
};

/// Maps and reads it, with any further parts. An error names the path.
File read_file(const std::string& path);

}  // namespace tw::gguf

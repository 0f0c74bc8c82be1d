#pragma once

#include <set>

#include "import/gguf/file.h"

namespace tw::families {

/// The keys that start with the architecture's name, checked. It notes which have been read.
class Config {
 public:
  explicit Config(const gguf::File& file);

  const std::string& architecture() const { return architecture_; }
  bool has(std::string_view name) const { return file_.has(key(name)); }
  bool has_folder_order() const { return file_.has_folder_order; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  std::string_view text(std::string_view name, std::string_view fallback);
  /// One or more.
  int64_t count(std::string_view name, std::optional<int64_t> fallback = {});
  /// Zero stands for the fallback too.
  double factor(std::string_view name, std::optional<double> fallback = {});
  std::vector<int64_t> integers(std::string_view name);
  /// A single number stands for all layers.
  std::vector<int64_t> per_layer(std::string_view name, int64_t layers);

  /// The keys that would change the results, and that nothing has read.
  std::vector<std::string> unapplied_keys() const;

 private:
  std::string key(std::string_view name) const;
  const std::string& read(std::string_view name);

  const gguf::File& file_;
  std::string architecture_;
  std::set<std::string> read_;
};

inline constexpr int64_t kMaxCount = int64_t{1} << 30;

}  // namespace tw::families

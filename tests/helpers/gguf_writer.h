#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tw::testing {

/// Puts a small GGUF file together.
class GgufWriter {
 public:
  void add_number(const std::string& key, uint32_t value);
  void add_numbers(const std::string& key, const std::vector<uint32_t>& values);
  void add_text(const std::string& key, const std::string& value);
  void add_texts(const std::string& key, const std::vector<std::string>& values);
  /// The last extent is the length of a row.
  void add_floats(const std::string& name, const std::vector<int64_t>& shape,
                  const std::vector<float>& values);
  /// As Q8_0. Each weight is its code divided by 512.
  void add_codes(const std::string& name, const std::vector<int64_t>& shape,
                 const std::vector<int8_t>& codes);

  std::string bytes() const;

 private:
  void add_key(const std::string& key, uint32_t type, const std::string& value);
  void add_tensor(const std::string& name, const std::vector<int64_t>& shape, uint32_t type,
                  const std::string& data);

  uint64_t key_count_ = 0;
  uint64_t tensor_count_ = 0;
  std::string keys_;
  std::string tensors_;
  std::string data_;
};

}  // namespace tw::testing

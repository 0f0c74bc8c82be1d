#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/algorithm.h"
#include "support/dtype.h"

namespace tw {

using Dims = std::vector<int64_t>;

/// "(1, 3, 224, 224)", as Python prints a tuple.
std::string format_dims(std::span<const int64_t> dims);

/// The bytes that a dense tensor takes. Fails on a negative extent or an absurd size.
int64_t checked_byte_size(DType type, std::span<const int64_t> dims);

/// A dense row-major array. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Views memory that `owner` keeps alive. The memory need not be aligned.
  Tensor(DType type, Dims dims, void* data, std::shared_ptr<const void> owner = nullptr);

  static Tensor uninitialized(DType type, Dims dims);
  static Tensor zeros(DType type, Dims dims);
  /// Gathers elements that lie `byte_strides` apart.
  static Tensor copy_strided(DType type, Dims dims, const void* data, const Dims& byte_strides);

  /// The same elements under another shape of the same size.
  Tensor reshaped(Dims dims) const { return {type_, std::move(dims), data_, owner_}; }

  DType type() const { return type_; }
  const Dims& dims() const { return dims_; }
  std::byte* data() const { return data_; }
  int64_t size() const;
  size_t byte_size() const { return static_cast<size_t>(size() * type_.bytes()); }

  template <class T>
  T get(int64_t index) const {
    T value;
    std::memcpy(&value, data_ + index * int64_t{sizeof(T)}, sizeof(T));
    return value;
  }
  template <class T>
  void set(int64_t index, T value) const {
    std::memcpy(data_ + index * int64_t{sizeof(T)}, &value, sizeof(T));
  }

 private:
  DType type_;
  Dims dims_;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace tw

#include "support/tensor.h"

#include <cstdlib>
#include <functional>
#include <numeric>

#include "support/error.h"

namespace tw {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kMaxBytes = int64_t{1} << 46;

std::byte* gather(std::byte* to, const std::byte* from, std::span<const int64_t> dims,
                  const int64_t* strides, int width) {
  if (dims.empty()) return std::copy_n(from, width, to);
  if (dims.size() == 1 && *strides == width) return std::copy_n(from, dims[0] * width, to);
  for (int64_t i = 0; i < dims[0]; ++i) {
    to = gather(to, from + i * *strides, dims.subspan(1), strides + 1, width);
  }
  return to;
}

}  // namespace

std::string format_dims(std::span<const int64_t> dims) {
  const std::string items = join(map(dims, [](int64_t dim) { return std::to_string(dim); }));
  return fmt::format("({}{})", items, dims.size() == 1 ? "," : "");
}

int64_t checked_byte_size(DType type, std::span<const int64_t> dims) {
  int64_t bytes = type.bytes();
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) fail("the shape {} has a negative extent", format_dims(dims));
    empty |= dim == 0;
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes) || bytes > kMaxBytes) {
      fail("a {} tensor of shape {} is too large", type.name(), format_dims(dims));
    }
  }
  return empty ? 0 : bytes;
}

Tensor::Tensor(DType type, Dims dims, void* data, std::shared_ptr<const void> owner)
    : type_(type),
      dims_(std::move(dims)),
      data_(static_cast<std::byte*>(data)),
      owner_(std::move(owner)) {}

Tensor Tensor::uninitialized(DType type, Dims dims) {
  const int64_t bytes = checked_byte_size(type, dims);
  // Aligned by hand: aligned_alloc leaves fragments that keep malloc from reusing large blocks.
  void* block = std::malloc(static_cast<size_t>(bytes + kAlignment));
  if (block == nullptr) {
    fail("out of memory for a {} tensor of shape {}", type.name(), format_dims(dims));
  }
  const auto padding = -reinterpret_cast<std::uintptr_t>(block) % kAlignment;
  return {type, std::move(dims), static_cast<std::byte*>(block) + padding,
          std::shared_ptr<void>(block, std::free)};
}

Tensor Tensor::zeros(DType type, Dims dims) {
  Tensor tensor = uninitialized(type, std::move(dims));
  std::memset(tensor.data(), 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::copy_strided(DType type, Dims dims, const void* data, const Dims& byte_strides) {
  Tensor tensor = uninitialized(type, std::move(dims));
  if (tensor.size() > 0) {
    gather(tensor.data(), static_cast<const std::byte*>(data), tensor.dims(), byte_strides.data(),
           type.bytes());
  }
  return tensor;
}

int64_t Tensor::size() const {
  return std::accumulate(dims_.begin(), dims_.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace tw

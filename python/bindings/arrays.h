#pragma once

// Python arrays as tensors, and back.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "engine/engine.h"

namespace tw::python {

namespace nb = nanobind;

/// A dense view of an array from Python. It copies only if the array is not contiguous.
class BorrowedArray {
 public:
  /// `role` and `name` are for messages, as in "input" and "image". The array may lie on the CUDA
  /// device of the number `cuda`.
  static BorrowedArray to_read(nb::handle object, std::string_view role, std::string_view name,
                               std::optional<int> cuda = {});
  /// Fails if the array is read-only or not contiguous.
  static BorrowedArray to_write(nb::handle object, std::string_view role, std::string_view name,
                                std::optional<int> cuda = {});

  TensorView view() const;
  /// Valid while this object lives.
  Tensor tensor() const;

 private:
  nb::ndarray<nb::ro> array_;
  DType type_;
  Tensor copy_;
};

/// A NumPy array that shares the tensor's memory and keeps it alive.
nb::object to_numpy(Tensor tensor);

/// The same as a capsule of DLPack, whose axis `order[i]` is the tensor's axis i.
nb::object to_capsule(Tensor tensor, const std::vector<size_t>& order);

/// The same for a tensor on a CUDA device, as an object that other libraries take by DLPack.
nb::object to_device_array(Tensor tensor, int cuda, Fence written);
void bind_device_arrays(nb::module_& module);

}  // namespace tw::python

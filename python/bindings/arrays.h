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
  /// `role` and `name` are for messages, as in "input" and "image".
  static BorrowedArray to_read(nb::handle object, std::string_view role, std::string_view name);
  /// Fails if the array is read-only or not contiguous.
  static BorrowedArray to_write(nb::handle object, std::string_view role, std::string_view name);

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

}  // namespace tw::python

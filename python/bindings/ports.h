#pragma once

// Strings, lists and dicts as a model's tensors, and back.

#include "arrays.h"

namespace tw::python {

/// Converts the values of one call that are more than arrays of numbers.
class RichValues {
 public:
  explicit RichValues(const Ports& ports) : coder_(*ports.vocabulary) {}

  /// The one or two tensors that stand for an input.
  std::vector<Tensor> to_tensors(const onnx::ValueInfo& input, nb::handle value);
  /// `tensors` starts with those of the output.
  nb::object to_python(const onnx::ValueInfo& output, std::span<const Tensor> tensors) const;

 private:
  Tensor encode(const std::string& name, nb::handle strings);
  nb::list to_list(const Tensor& tensor, bool are_strings) const;

  onnx::StringCoder coder_;
};

}  // namespace tw::python

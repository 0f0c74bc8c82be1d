#pragma once

// Constant tables, and searching in them.

#include "ops/axes.h"

namespace tw {

/// A constant with these row-major elements, as `type`.
template <class T>
Buffer table_of(GraphBuilder& graph, DType type, const Dims& dims, const std::vector<T>& elements) {
  const Tensor tensor = Tensor::uninitialized(type, dims);
  ensure(tensor.size() == std::ssize(elements), "the elements do not fill the table");
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  for (int64_t at = 0; at < std::ssize(elements); ++at)
    Scalar::of(type, static_cast<Wide>(elements[at])).write(tensor.data() + at * type.bytes());
  return graph.constant("table", tensor);
}

template <class T>
Buffer table_of(GraphBuilder& graph, DType type, const std::vector<T>& elements) {
  return table_of(graph, type, {std::ssize(elements)}, elements);
}

/// A signed integer of the float's width, which orders as the floats do. Both zeros give 0.
Expr ordinal(const Expr& x);
int64_t ordinal(const Scalar& x);

/// For each element of `x`, its last position in the vector `keys`, or else the number of keys.
/// A NaN finds a NaN.
Buffer find_among(GraphBuilder& graph, const Buffer& x, const Tensor& keys);
/// The inverse, as (1, `count`): each of the vector `values` at its position, and zeros elsewhere.
Buffer spread_into_row(GraphBuilder& graph, const Buffer& values, const Buffer& positions,
                       int64_t count);

}  // namespace tw

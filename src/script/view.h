#pragma once

// What a script calls a buffer. The IR has only dense buffers, so a view of a region or an alias
// of another shape turns into accesses of the buffer behind it.

#include "ir/stmt.h"

namespace tw::script {

struct View {
  std::string name;
  Buffer buffer;
  Exprs shape;
  /// In the elements of `buffer`.
  Exprs strides;
  Expr offset = 0;
  /// The indices of the first element, if the dimensions are the trailing ones of `buffer`.
  std::optional<Exprs> origin;
  /// Whether the script asked for a layout that `buffer` lacks. Only an alias could tell.
  bool repacked = false;

  static View whole(const Buffer& buffer);
  /// The indices in `buffer` of an element of the view.
  Exprs locate(const Exprs& indices) const;
  /// The part that starts at `start`, without as many leading dimensions as `part_shape` lacks.
  View part(const Exprs& start, Exprs part_shape) const;
};

/// `view[a:b, c]`.
struct Region {
  View view;
  std::vector<Range> ranges;
};

Exprs dense_strides(const Exprs& shape);
Range range_between(const Expr& begin, const Expr& end);
/// Whether two indices are equal as polynomials in their variables, loads and quotients.
bool same_index(const Expr& a, const Expr& b);

}  // namespace tw::script

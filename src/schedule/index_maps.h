#pragma once

#include "schedule/site.h"

namespace tw {

/// An index map applied to the axes of a box.
struct MappedBox {
  /// The new indices, in terms of the axes.
  Exprs indices;
  /// New axes around every value that the indices take.
  std::vector<Axis> axes;
  /// The old axes that the indices determine, in terms of the new ones.
  VarMap inverse;
};

/// Nothing if an index may be negative or has no bound.
std::optional<MappedBox> map_box(const std::vector<Axis>& axes, const IndexMap& index_map,
                                 const Analyzer& outer);

}  // namespace tw

#pragma once

// Exact sets of elements, as conditions on one variable per dimension. A hull says how long new
// loops must be; a footprint says which of their iterations may run.

#include "arith/region.h"
#include "schedule/site.h"

namespace tw {

using Box = std::vector<std::optional<Interval>>;

/// One spatial axis per dimension, named v0, v1 and so on.
std::vector<Axis> dims_of(const Buffer& buffer);
std::vector<Access> writes_to(const Buffer& buffer, const Stmt& stmt);

/// Holds exactly where `access` reaches the point `dims`. Null if that cannot be worked out.
Expr touched_by(const Access& access, const std::vector<Axis>& dims, const Analyzer& outer);
Expr touched_by_any(const std::vector<Access>& accesses, const std::vector<Axis>& dims,
                    const Analyzer& outer);
/// Whether `access` stays within the footprint.
bool covers(const Expr& footprint, const std::vector<Axis>& dims, const Access& access,
            const Analyzer& outer);

/// Holds exactly at the values of the block's axes that its own loops visit.
/// Refuses if that cannot be worked out, or if new loops would change the order of a reduction.
Expr instances_of(const Site& site);

/// The values of `axes` at which `indices` equal `values`, for those axes that they determine.
VarMap axes_at(const std::vector<Axis>& axes, const Exprs& indices, const Exprs& values,
               const Analyzer& outer);

/// Runs the block, in new loops, on the points of `box` in its domain where `condition` holds.
/// The box has a side per axis; a missing side is the whole domain.
Stmt nest_for_box(Block block, const Box& box, const Expr& condition, const Analyzer& outer,
                  bool preserve_unit_loops = true);

}  // namespace tw

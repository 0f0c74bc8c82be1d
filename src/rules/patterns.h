#pragma once

// Questions that the rules ask about blocks, their loops and their accesses. The glossary in
// docs/architecture.md has the words that the rules use.

#include "arith/analyzer.h"
#include "ir/stage.h"
#include "schedule/site.h"

namespace tw {

/// The stage of a block that is known to be one.
Stage stage_of(const Schedule& sch, const BlockRef& block);

/// What is known inside a stage.
Analyzer domain_of(const Stage& stage);

std::vector<Axis> without_unit_axes(const std::vector<Axis>& axes);
/// The number of points, with a guess for each symbolic extent. It is at least 1.
int64_t estimated_size(const std::vector<Axis>& axes);

/// How many elements apart `load` reads for neighbouring values of `axis`, if that is the same
/// everywhere.
std::optional<Polynomial> stride_of(const Expr& load, const Var& axis, const Analyzer& domain);

/// The same away from the borders, where lowering drops a stencil's clamps.
std::optional<Polynomial> inner_stride_of(const Expr& load, const Var& axis,
                                          const Analyzer& domain);

/// Whether stepping past the end of `inner` reaches the same element as one step of `outer`.
bool is_contiguous(const Exprs& loads, const Axis& outer, const Axis& inner,
                   const Analyzer& domain);

/// Whether `load` reads no element twice as the axes run.
bool reads_once(const Expr& load, const std::vector<Axis>& axes, const Analyzer& domain);

/// Whether the stage slides a window over an operand, and reads some elements more than once.
bool windows_overlap(const Stage& stage);

/// Whether the load is contiguous along the stage's last reduce axis, which has `length` terms or
/// more.
bool runs_along_terms(const Expr& load, const Stage& stage, int64_t length);

/// The loads that vary along `axis`.
Exprs loads_using(const Expr& e, const Var& axis);

/// Whether the stage sums a product, and each operand stays the same along some spatial axis.
bool reuses_operands(const Stage& stage);

/// Whether the stage reduces a sum of products, or any other formula of operands that each stay the
/// same along a spatial axis that another follows: a distance, or a product in another semiring.
bool is_like_product(const Stage& stage);

/// Whether the block is a stage that computes a table of formulas (see ir/tables.h).
bool is_table(const Schedule& sch, const BlockRef& block);

/// The innermost loops around the block that hold nothing else.
Loops own_loops(const Schedule& sch, const BlockRef& block);
Exprs extents_of(const Schedule& sch, const Loops& loops);
/// Bounds on the iterations of a nest of these loops. A symbolic extent may be as small as 1, as a
/// batch often is, or as large as any number.
int64_t min_trip_count(const Schedule& sch, const Loops& loops);
int64_t max_trip_count(const Schedule& sch, const Loops& loops);
/// An estimate of the iterations of a nest of these loops. It is at least 1.
int64_t likely_trip_count(const Schedule& sch, const Loops& loops);
/// An estimate of how often the block runs.
double instances(const Schedule& sch, const BlockRef& block);

struct LoopsByKind {
  Loops spatial;
  Loops reduce;
};

/// The block's own loops. Those that feed a reduce axis count as reduce loops.
LoopsByKind own_loops_by_kind(const Schedule& sch, const BlockRef& block);

/// Like `fuse`, but a lone loop stays as it is.
LoopRef fuse_loops(Schedule& sch, const Loops& loops);

}  // namespace tw

#pragma once

// A stage is a block that makes one store: `buffer[indices] = value`, or a reduction into it.
// Most operators and kernels are made of stages, so builders and pattern matchers share this view.

#include <functional>

#include "ir/stmt.h"

namespace tw {

enum class Reducer : std::uint8_t { Sum, Product, Min, Max, And, Or };

Op operation(Reducer reducer);
/// The value that changes nothing when it is combined with another.
Expr identity(Reducer reducer, DType type);
/// One step of a reduction. Adding a product of floats is a fused multiply-add; this is the only
/// place that contracts, so that no later rewrite can change a result.
Expr combine(Reducer reducer, const Expr& accumulator, const Expr& term);

struct Reduction {
  Reducer reducer = Reducer::Sum;
  Expr init;
  /// What each step combines with the accumulator.
  Expr term;
  /// Whether the term is a product that is added without rounding it first.
  bool fused = false;
};

struct Stage {
  std::vector<Axis> spatial;
  std::vector<Axis> reduce;
  Buffer buffer;
  Exprs indices;
  /// What is stored, with locals substituted.
  Expr value;
  /// Present if the block has an `init`.
  std::optional<Reduction> reduction;

  /// The term of a reduction, and otherwise the value. It never reads `buffer`.
  const Expr& term() const { return reduction ? reduction->term : value; }
  /// The two operands of a sum of products, or of dot products of words.
  Exprs factors() const { return {term().arg(0), term().arg(1)}; }
  /// The value of the element at `element`, if this is no reduction and `is_dense`.
  Expr value_at(const Exprs& element) const;
  /// Whether the indices are the spatial axes in some order, each spanning its dimension.
  /// Axes and dimensions of extent 1 may go unmatched.
  bool is_dense() const { return pairs_with(buffer[indices]); }
  /// The same for the indices of a load: it takes each element of its buffer for one spatial point.
  bool pairs_with(const Expr& load) const;
  /// Whether some index of the term mixes spatial and reduce axes, as a convolution's does.
  bool has_sliding_window() const;
};

/// Nothing, unless the block is one store with no reduce axis, or a reduction with a known reducer.
std::optional<Stage> match_stage(const Block& block);

/// Whether the stage sums a product of two operands that differ in their spatial axes: a matrix
/// product or a convolution of any kind. Extents play no part, so a batch of one is no exception.
bool is_product_sum(const Stage& stage);

/// Whether it is a product sum in which no two results share their place in one operand, the image:
/// that steps along every spatial axis, and has no dimension that is only summed over.
bool is_depthwise(const Stage& stage);

/// Whether `e` is a load that moves an element. One that a byte picks from a table is a function.
bool is_move(const Expr& e);
/// Such loads and constants, perhaps chosen between by index: padding, concatenation and the like.
bool only_moves_data(const Expr& e);

std::vector<Var> axis_vars(const std::vector<Axis>& axes);
Exprs axis_extents(const std::vector<Axis>& axes);
/// Each axis variable with the start of its domain.
VarMap first_point(const std::vector<Axis>& axes);
/// Unbound axes that start at zero, named `prefix0`, `prefix1` and so on.
std::vector<Axis> make_axes(const Exprs& extents, AxisKind kind, std::string_view prefix);

/// Wraps the block in one new loop per axis, and binds each axis to its loop.
Stmt make_nest(Block block, std::string_view loop_prefix = "i");
/// The block at the bottom of a nest of loops, or null if there is anything else in it.
const Block* block_of_nest(const Stmt& nest);
/// What the block does, with its predicate and its init as branches.
Stmt open_block(const Block& block);

using ElementRule = std::function<Expr(const Exprs& indices)>;
using TermRule = std::function<Expr(const Exprs& indices, const Exprs& reduce_indices)>;

/// A temporary or output, and the nest that fills it.
struct Definition {
  Buffer buffer;
  Stmt nest;
};

/// Defines a new buffer of this shape, whose type is that of the elements.
Definition define(const std::string& name, const Exprs& shape, const ElementRule& element);
Definition define_reduction(const std::string& name, const Exprs& shape, Reducer reducer,
                            const Exprs& reduce_extents, const TermRule& term);

}  // namespace tw

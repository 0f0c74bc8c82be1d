#pragma once

// From ordinary loops to the nests of blocks that the rules know. For a dense layer:
//
//   for i in range(M):
//       for j in range(N):
//           acc = B[j]
//           for k in range(K):  acc += X[i, k] * W[k, j]
//           Y[i, j] = max(acc, 0)
//
// 1. `open_loops` leaves only loops from zero, branches and stores. `acc` is an array of one.
// 2. `distribute_loops` gives each statement loops of its own, wherever no iteration needs what a
//    later statement did in an earlier one. What passes between them gains a dimension per loop:
//
//      for i, j:     acc[i, j] = B[j]
//      for i, j, k:  acc[i, j] += X[i, k] * W[k, j]
//      for i, j:     Y[i, j] = max(acc[i, j], 0)
//
// 3. `make_blocks` turns each nest into a block. One that updates the same element in many
//    iterations is a reduction. That gets a buffer of its own, which starts from the element and is
//    copied back, if there were any terms:
//
//      acc[i, j] = B[j]
//      sum[i, j] = acc[i, j], then += X[i, k] * W[k, j] over k
//      acc[i, j] = sum[i, j]
//      Y[i, j] = max(acc[i, j], 0)
//
// 4. `rename_overwritten` gives a store that a later one overwrites a buffer of its own too. Each
//    buffer now has one writer, so the rules inline the copies and tile what is left.
//
// What fits none of this becomes a block as it stands, with an axis for each loop around it.

#include "arith/scope.h"
#include "schedule/updates.h"

namespace tw {

/// The loops around a statement, and what is known there.
struct Surroundings {
  /// The function's parameters. Any other buffer may have elements that were never written.
  std::vector<Buffer> arrays;
  std::vector<For> loops;
  Analyzer known = Analyzer().keeping_unit_loops();

  Surroundings inside(const For& loop) const;
  /// The most that `extent` can be in any iteration. Null if that depends on data.
  Expr limit_of(const Expr& extent) const;
  /// Whether the element is in its array wherever `condition` holds.
  bool is_in_bounds(const Expr& element, const Expr& condition = true) const;
};

/// Loops that each hold just the next, and what the last holds. Data bounds or ends none of them.
struct PerfectNest {
  std::vector<For> loops;
  Stmt body;
  Surroundings inner;
};
PerfectNest perfect_nest(const Stmt& stmt, const Surroundings& around);

/// Also moves tests of indices into the loops that they guard, and makes rectangles of the
/// triangles of a matrix product.
Stmt open_loops(const Stmt& stmt, const Surroundings& around);

/// `own` are the temporaries that nothing else uses.
Stmt distribute_loops(const Stmt& stmt, const Surroundings& around, const std::vector<Buffer>& own);

/// Straight-line code as a list of statements that may each get their own loops.
std::vector<Stmt> split_updates(const Stmt& stmt, const Surroundings& around);

/// Absent unless the nest is a sum, a product, an extreme or an argmax, or several of those.
std::optional<Stmt> as_reductions(const PerfectNest& nest, const Surroundings& around);

Stmt make_blocks(const Stmt& stmt, const Surroundings& around);
/// The nest as one block, with a spatial axis for each loop.
Stmt as_block(const std::vector<For>& loops, const Stmt& body);

Stmt rename_overwritten(const Stmt& stmt, const Analyzer& known);

}  // namespace tw

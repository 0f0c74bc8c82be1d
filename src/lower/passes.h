#pragma once

// The passes of `lower`, in order. Each has a file of the same name.

#include "lower/lower.h"

namespace tw {

/// A block promises that its axes are in their domains, so these are not empty wherever it runs. A
/// test around its nest keeps that known once the block is gone, and divisions by them simple.
Stmt state_needed_sizes(const Stmt& body);

/// Turns predicates and inits into branches. Every loop then starts at 0 and has a newer variable
/// than the loops around it. Loops that run once vanish, and only outermost loops stay parallel.
Stmt remove_blocks(const Stmt& body);

/// A register tile does not add up its terms if its epilogue would mask every result.
Stmt skip_masked_tiles(const Stmt& body);

/// Lets a register tile compute the lanes that overhang its buffer, which saves it a mask.
Stmt fill_vectors(const Stmt& body);

/// Shrinks each temporary to the box that is written while it lives.
Stmt compact_buffers(const Stmt& body);

/// Makes these buffers one-dimensional.
Function flatten_buffers(Function func, const std::vector<Buffer>& buffers);

/// Ends a serial loop where the guard of all that is in it starts to fail. Peeling would bury that
/// guard in branches. In hoist_guards.cpp.
Stmt shorten_loops(const Stmt& body);

/// Gives a tile of unrolled or vector loops two versions: whole, with no guard, and cut short.
/// It makes fewer versions, and unrolls less, if the code would outgrow its budget.
Stmt peel_tails(const Stmt& body);

/// Moves each guard out of the loops that it does not depend on, or into a loop's extent.
Stmt hoist_guards(const Stmt& body);

/// Under a loop annotated "prefetch_next": for a contiguous block that every iteration reads again,
/// fetches the block after it, a little in each step of the innermost loop.
/// Under one annotated "prefetch_ahead": fetches the vectors that are needed that many steps later.
/// In one annotated "prefetch_stream": fetches what lies that many bytes beyond its vectors.
Stmt insert_prefetches(const Stmt& body);

/// An innermost loop that chooses between two versions by its counter becomes a loop for each.
Stmt split_loops(const Stmt& body);

Stmt unroll_loops(const Stmt& body);

/// Guards become masks. A loop that vectors cannot express stays serial.
Stmt vectorize_loops(const Stmt& body);

/// Turns the temporaries that do not fit on the stack into parameters, with a slice per worker for
/// those inside a parallel loop.
LoweredKernel hoist_temporaries(const Function& func);

}  // namespace tw

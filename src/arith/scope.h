#pragma once

// What the statements around a point tell about the indices there.

#include <functional>

#include "arith/analyzer.h"

namespace tw {

/// The statements from a root down to some statement, both included.
using Path = std::vector<Stmt>;

/// The path to the first statement that satisfies `is_target`, or an empty one.
Path find_path(const Stmt& root, const std::function<bool(const Stmt&)>& is_target);

/// What is known inside `child`, given what is known at its parent.
Analyzer enter(Analyzer outer, const Stmt& parent, const Stmt& child);
/// What is known at the last statement of the path, without that statement's own bindings.
Analyzer context_at(const Path& path, Analyzer outer = {});

/// Applies `f` to the direct children, each with what is known there.
Stmt map_children(const Stmt& stmt, const Analyzer& context,
                  const std::function<Stmt(const Stmt&, const Analyzer&)>& f);

/// Simplifies every expression in its context, and drops branches that are never taken.
Stmt simplify(const Stmt& stmt, const Analyzer& context = {});

}  // namespace tw

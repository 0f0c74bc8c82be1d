#pragma once

// Which variables and buffers a piece of IR uses. Lists are in order of first use.

#include <functional>

#include "ir/stmt.h"

namespace tw {

bool uses(const Expr& e, const Var& var);
bool uses(const Exprs& exprs, const Var& var);
bool uses_any(const Expr& e, const std::vector<Var>& vars);
std::vector<Var> vars_in(const Expr& e);
/// The variables that `stmt` uses but does not bind.
std::vector<Var> free_vars(const Stmt& stmt);
/// The sizes and scalars that a caller must supply: those in the parameters, then the rest.
std::vector<Var> symbols(const Function& func);

/// The distinct loads inside.
Exprs loads_in(const Expr& e);
Exprs loads_in(const Stmt& stmt);
/// Those that are made whichever way its choices go.
Exprs sure_loads(const Expr& e);
Exprs loads_of(const Expr& e, const Buffer& buffer);
/// Whether `test` may be what keeps a load of `e` in range: it compares indices, or the load's
/// index is data.
bool may_guard_loads(const Expr& test, const Expr& e);
/// The part of `e` around `load` that reads nothing else, but for constants and scalars. Null if
/// the load is not used, or is used in several ways.
Expr work_on(const Expr& e, const Expr& load);

/// Whether `e` makes a word of elements of one buffer. If they are neighbours, that is one load.
bool joins_loads(const Expr& e);

/// About how many instructions the operations take, without their loads and their indices.
double arithmetic_in(const Expr& e);

// These three leave out temporaries that `stmt` allocates itself.
std::vector<Buffer> buffers_read(const Stmt& stmt);
std::vector<Buffer> buffers_written(const Stmt& stmt);
/// Those read, then those only written.
std::vector<Buffer> buffers_used(const Stmt& stmt);
/// Those read but never written.
std::vector<Buffer> input_buffers(const Stmt& stmt);

std::vector<Buffer> buffers_allocated(const Stmt& stmt);

/// Whether there is a loop inside, or one that passes the test. `stmt` itself counts.
bool has_loops(const Stmt& stmt, const std::function<bool(const For&)>& test = {});

/// Every block inside, parents first, and `stmt` itself if it is one.
std::vector<Stmt> blocks_in(const Stmt& stmt);

}  // namespace tw

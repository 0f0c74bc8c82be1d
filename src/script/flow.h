#pragma once

// Questions about statements as they are written: where they jump, and which names they use.

#include <optional>
#include <span>

#include "script/syntax.h"

namespace tw::script {

using Suite = std::span<const Statement>;

/// Whether there is a `break`, a `continue` or a `return` inside that leaves these statements.
bool jumps_out(Suite statements, Statement::Kind jump);
bool may_jump(const Statement& statement);
/// An `if` with an arm that ends in a jump, with the statements after it moved into its other arm.
/// Those then need no test of a flag. Absent for any other statement.
std::optional<Statement> with_rest_inside(const Statement& statement, Suite rest);
bool always_returns(Suite statements);

/// Whether the statements assign to a variable of this name that they do not declare.
bool reassigns(Suite statements, const std::string& name);
/// The names that are assigned on every way through the statements that reaches their end.
std::vector<std::string> surely_assigned(Suite statements);
/// Whether the first statement to mention the name needs its value.
bool reads_first(Suite statements, const std::string& name);

}  // namespace tw::script

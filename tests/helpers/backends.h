#pragma once

// A scheduled function against the interpreter's verdict, all the way down.

#include "helpers/values.h"

namespace tw::testing {

/// Interprets the function after every pass of `lower`.
::testing::AssertionResult lowers_correctly(const Function& scheduled, const Verdict& verdict);

/// Runs the machine code on 1 thread, and on 3 if a loop is parallel.
::testing::AssertionResult compiles_correctly(const Function& scheduled, const Verdict& verdict);

/// Compiles the loops as they are, and runs them.
void run_compiled(const Function& scheduled, const Arguments& arguments, int threads = 1);

}  // namespace tw::testing

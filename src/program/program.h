#pragma once

#include "compile/module.h"

namespace tw {

/// A module for a CPU, with nothing left to do but run it. The cache keeps these, and an export
/// links them.
struct Program {
  Interface interface;
  /// Object code, whose TwEntry has the symbol that `run_symbol` gives.
  std::vector<std::string> objects;
  /// Bytes.
  Tensor weights;
};

/// Generates the code, with `prefix` in front of each symbol, and prepares the weights. That is
/// done on this machine whatever the target, since every CPU computes the same bits.
Program make_program(const Module& module, const std::string& prefix = "");

}  // namespace tw

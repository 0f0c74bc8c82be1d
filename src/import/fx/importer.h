#pragma once

// A functional graph of ATen operators, which python/tilewright/_torch writes down as JSON. Pickles
// hold this text, so what it means may not change.
//
//   {"inputs":    [{"name": "x", "type": "float32", "shape": ["s0", 3]}],
//    "constants": [{"name": "w", "type": "float32", "shape": [3]}],
//    "guesses":   {"s0": 8},
//    "nodes":     [{"name": "y", "operator": "mul.Tensor",
//                   "arguments": {"self": {"tensor": "x"}, "other": {"tensor": "w"}},
//                   "results": [{"type": "float32", "shape": ["s0", 3]}]}],
//    "outputs":   [{"name": "output", "value": {"tensor": "y"}}]}
//
// An extent is a formula: a whole number, a symbol, or a list such as ["add", "s0", 1]. An argument
// is null, a bool, a whole number, a string, {"float": TEXT}, {"formula": FORMULA}, a tensor, or a
// list. A tensor has the number of its "result" if a node has several. A result may say that it is
// not "used", and one that is a number has its "formula" alone.
//
// An input or an output may lie in memory with its axes in another "order", outermost first. An
// input with "strides", which are formulas, is a vector that they index. One without dimensions may
// be the value of a "formula", or the "seed" of random numbers. An output that "overwrites" an
// input of that name goes there, and is not returned.

#include "graph/graph.h"

namespace tw::fx {

struct FxProgram {
  std::string text;
  std::map<std::string, Tensor> constants;
};

/// Those without a namespace are of "aten".
std::vector<std::string> aten_operator_names();

/// `shapes` fixes those of inputs, by name.
Graph import_fx(const FxProgram& program, const std::map<std::string, Dims>& shapes);

/// For each node that cannot be imported, by name: its operator, and why not.
std::map<std::string, std::string> find_refusals(const FxProgram& program);

}  // namespace tw::fx

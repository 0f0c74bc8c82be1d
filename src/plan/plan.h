#pragma once

// What a compiled model does, step by step, and where each tensor lives.

#include <variant>

#include "ir/expr.h"

namespace tw {

/// Binds `var` to an extent of an input.
struct ReadExtent {
  Var var;
  size_t input = 0;
  size_t axis = 0;
};

/// Binds `var` to a value, which may load from the tensors placed so far.
struct ComputeSize {
  Var var;
  Expr value;
};

/// Stops the call unless `condition` holds. Each "{}" in `message` stands for one of `values`.
struct Check {
  Expr condition;
  std::string message;
  Exprs values;
};

/// Makes a region of the arena at least this large.
struct Reserve {
  int64_t region = 0;
  Expr bytes;
};

enum class Home : std::uint8_t { Input, Output, Weights, Arena };

/// Gives a tensor its memory.
struct Place {
  Buffer buffer;
  Home home = Home::Arena;
  /// Which input, output or arena region.
  int64_t index = 0;
  /// In bytes, from the start of the weights or the region.
  Expr offset = 0;
};

struct Call {
  /// The kernel's position in its module.
  size_t kernel = 0;
  std::vector<Buffer> buffers;
  Exprs scalars;
  /// The number under which a profile lists this call.
  int64_t tag = 0;
};

struct Step {
  std::variant<ReadExtent, ComputeSize, Check, Reserve, Place, Call> form;
};

struct Plan {
  std::vector<Step> steps;
};

/// The tensors that the step reads or writes.
std::vector<Buffer> buffers_of(const Step& step);

std::string to_text(const Step& step);
/// One line per step.
std::string to_text(const Plan& plan);

}  // namespace tw

#pragma once

// The record of accepted primitives. Nothing is printed until the trace is asked for.

#include "schedule/schedule.h"

namespace tw {

/// An index map, applied to `params`.
struct Lambda {
  std::vector<Var> params;
  Exprs results;
};

/// One argument of a call. A string is Python source. Loops are passed one by one.
/// An empty string or list of blocks stands for a default, and is left out.
struct Operand {
  std::variant<std::string, BlockRef, LoopRef, Blocks, Loops, Exprs, Lambda> value;
  std::string keyword;
};

struct PrimitiveCall {
  std::string method;
  std::vector<Operand> operands;
  std::variant<std::monostate, BlockRef, LoopRef, Loops> result;
};

/// Steps are shared between copies of a schedule.
struct TraceStep {
  std::shared_ptr<const TraceStep> previous;
  /// Queries are not recorded, so the printer looks up new handles in here.
  Function before;
  PrimitiveCall call;
};

Operand literal(const std::string& text);
Operand number(std::integral auto value) { return {std::to_string(value)}; }
Operand flag(const std::string& keyword, bool value, bool by_default);
Operand handle(const BlockOrLoop& target);
std::string python_number(const Scalar& value);

}  // namespace tw

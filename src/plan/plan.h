#pragma once

// What a compiled model does, step by step, and where each tensor lives.

#include <functional>
#include <variant>

#include "ir/expr.h"
#include "support/error.h"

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

/// What the compiler took a condition to be, because it decides a rank.
struct Guess {
  /// Tells it from the model's other guesses.
  uint64_t place = 0;
  bool holds = false;

  friend bool operator==(const Guess&, const Guess&) = default;
};

/// What the conditions at some places have turned out to be.
using Verdicts = std::map<uint64_t, bool>;

/// A call stopped at a wrong guess. A model that is compiled with the other answer can run it.
class WrongGuess : public Error {
 public:
  WrongGuess(const std::string& message, const Guess& made) : Error(message), guess(made) {}
  Guess guess;
};

/// Stops the call unless `condition` holds. Each "{}" in `message` stands for one of `values`.
struct Check {
  Expr condition;
  std::string message;
  Exprs values;
  std::optional<Guess> guess;
};

/// Makes a region of the arena at least this large. What it holds is kept, but may move.
struct Reserve {
  int64_t region = 0;
  Expr bytes;
  /// If 1, the next region stands in for this one. A loop takes turns between the two.
  Expr turn = 0;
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

/// A kernel makes `result` from `original` by changing a part. A caller may give both the same
/// memory, and the kernel then need not copy the rest.
struct Edit {
  Buffer original;
  Buffer result;
  /// 1 in such a call, and otherwise 0.
  Var is_in_place;
};

struct Call {
  /// The kernel's position in its module.
  size_t kernel = 0;
  std::vector<Buffer> buffers;
  Exprs scalars;
  /// The number under which a profile lists this call.
  int64_t tag = 0;
  /// Binds a symbol for the scalars.
  std::optional<Edit> edit;
};

/// A name for whichever of two sizes or tensors control came from. No data is copied.
template <class T>
struct Join {
  T name;
  T first;
  T second;
};

/// An `if` runs its first body if `condition` holds and otherwise its second, and each join names
/// that body's result. A loop's joins start as `first`, and become `second` after each run of its
/// one body, which repeats while `condition` holds. No expression here loads from a tensor.
struct Flow {
  bool is_loop = false;
  Expr condition;
  std::vector<Join<Expr>> sizes;
  std::vector<Join<Buffer>> tensors;
};

struct Step;

struct ControlStep {
  Flow flow;
  std::vector<std::vector<Step>> bodies;
};

struct Step {
  std::variant<ReadExtent, ComputeSize, Check, Reserve, Place, Call, ControlStep> form;
};

struct Plan {
  std::vector<Step> steps;
};

/// Calls `f` on each step, and then on the steps inside it.
void walk(const std::vector<Step>& steps, const std::function<void(const Step&)>& f);

/// The tensors that the step itself reads or writes, or hands to its body.
std::vector<Buffer> buffers_of(const Step& step);

/// `bodies` are lines of text, which it indents.
std::string to_text(const Flow& flow, const std::vector<std::string>& bodies);
std::string to_text(const Step& step);
/// One line per step.
std::string to_text(const Plan& plan);

/// The symbol of the kernel at this position in its module.
std::string kernel_symbol(size_t position);

}  // namespace tw

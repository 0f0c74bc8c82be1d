#pragma once

#include "graph/graph.h"
#include "graph/size_facts.h"
#include "support/error.h"

namespace tw {

inline constexpr size_t kMaxRank = 32;
/// How many sizes one tensor may hold, if they are read at run time.
inline constexpr int64_t kMaxSizesRead = 2 * kMaxRank;

/// The graph cannot be built until the values of these inputs are given.
class NeedsInputValues : public Error {
 public:
  NeedsInputValues(const std::string& message, std::vector<std::string> names)
      : Error(message), inputs(std::move(names)) {}
  std::vector<std::string> inputs;
};

/// The arms of a branch have results that no one value can stand for.
class ArmsDiffer : public Error {
 public:
  using Error::Error;
};

/// What one run of a loop's body gives, or the whole loop.
struct Iteration {
  /// The next iteration's arguments.
  std::vector<Buffer> carried;
  /// Those of all iterations are stacked along a new first axis.
  std::vector<Buffer> stacked;
  Expr proceed = true;
};

/// Builds a graph one stage at a time. A small value whose elements follow from constants and
/// sizes is worked out at once, by the same definition that would compute it at run time. That is
/// how shape arithmetic turns into size expressions.
class GraphBuilder {
 public:
  GraphBuilder() = default;
  explicit GraphBuilder(Verdicts verdicts) : verdicts_(std::move(verdicts)) {}

  /// Later nodes are credited to `origin`, and their values are named after `name`.
  void set_origin(std::string origin, std::string name);

  Buffer input(std::string name, DType type, const Exprs& shape);
  Buffer constant(std::string name, const Tensor& tensor);
  /// A value with these row-major elements, which may use sizes.
  Buffer literal(DType type, const Dims& dims, const Exprs& elements);
  void output(const std::string& name, const Buffer& value);
  /// A call ends with `value` in the memory of the input, whose type and shape it has.
  void overwrite(const Buffer& input, const Buffer& value);

  Buffer compute(const Exprs& shape, const ElementRule& element);
  Buffer reduce(const Exprs& shape, Reducer reducer, const Exprs& reduce_extents,
                const TermRule& term);
  /// Notes that `value` has the elements of `source`, in the same order.
  void note_reshape(const Buffer& value, const Buffer& source) { reshaped_from_[value] = source; }
  /// The value that this one is a reshape of, or else itself.
  Buffer before_reshape(const Buffer& value) const;
  /// A buffer for `kernel` to fill.
  Buffer declare(DType type, const Exprs& shape);
  /// Adds any loop IR. The buffers that it writes and does not allocate become values. If it has no
  /// blocks, it is compiled as it is. A GPU takes the `parallel_form` instead, if there is one.
  void kernel(const Stmt& body, const Stmt& parallel_form = {});
  /// Adds a procedure that makes `result` from `original`. It must not touch `original` if
  /// `is_in_place`, which holds when a caller gives both the same memory. That is allowed if they
  /// are an input that nothing else reads, and an output that keeps the result's name.
  void edit(const Buffer& original, const Buffer& result,
            const std::function<Stmt(const Expr& is_in_place)>& procedure);

  // These call their bodies to add nodes, perhaps more than once.
  using Arm = std::function<std::vector<Buffer>()>;
  using LoopBody = std::function<Iteration(const Var& index, const std::vector<Buffer>& carried)>;
  /// Adds only the chosen arm if the condition is known. An arm that cannot be built is an error in
  /// the calls that take it.
  std::vector<Buffer> branch(const Expr& condition, const Arm& then_arm, const Arm& else_arm);
  /// Runs the body `count` times at most, starting only if `proceed` holds.
  Iteration loop(const Expr& count, const Expr& proceed, const std::vector<Buffer>& initial,
                 const LoopBody& body);
  /// Calls the function, and then drops the nodes that it added.
  void rehearse(const std::function<void()>& add_nodes);

  /// For a condition that decides a rank, and so cannot wait for the call. The answer is its value
  /// if that is known, and otherwise the verdict for `place`, or else `likely`. A call in which the
  /// answer is wrong stops with WrongGuess and `message`.
  bool guess(uint64_t place, const Expr& condition, bool likely, const std::string& message);
  const std::vector<Guess>& guesses() const { return guesses_; }

  /// Fails now if `condition` is known to be false, and otherwise checks it in every call.
  /// Each "{}" in `message` stands for one of `values`.
  void require(const Expr& condition, const std::string& message, const Exprs& values = {});
  /// Requires two extents to be equal, and returns the one form that both have from now on.
  Expr unify(const Expr& a, const Expr& b, const std::string& what);
  /// The extent to which two extents broadcast.
  Expr broadcast(const Expr& a, const Expr& b);
  /// `extent` as shapes hold it. One that is long or comes from data is checked and gets a symbol.
  Expr as_size(const Expr& extent);
  /// The same for a whole shape, which must not be too large to address.
  Exprs checked_shape(const Exprs& shape);
  /// Simplifies with all that has been required so far.
  Expr simplify(const Expr& e) const { return facts_.simplify(e); }
  bool prove(const Expr& condition) const { return is_true(simplify(condition)); }

  /// Replaces each load whose element is known.
  Expr fold(const Expr& e) const;
  /// The number that fills the value, or null if there is none.
  Expr uniform_element(const Buffer& value) const;
  /// The row-major elements, if they are known without running the model.
  std::optional<Exprs> known_elements(const Buffer& value) const;
  /// An element of an int64 value as a formula of `axes`, which its indices use, if it follows from
  /// them and from sizes alone, as the elements of a range do. Otherwise null.
  Expr formula(const Expr& load, const std::vector<Axis>& axes) const;
  /// The elements of an integer value as indices. Those that depend on data are read at run time.
  Exprs read_sizes(const Buffer& value);
  /// Gives a new symbol of size this value, which may load from values. A negative one is an error.
  void define_size(const Var& symbol, const Expr& value);
  /// A symbol for an index that may load from values. Equal reads share theirs.
  Var read_size(const Expr& value);

  /// Fails because `value` is not a constant: with NeedsInputValues, if small inputs decide it.
  [[noreturn]] void demand_constant(const Buffer& value, const std::string& why) const;

  Graph finish() && { return std::move(graph_); }

 private:
  /// Builds a body, and then forgets all that was learnt in it.
  Graph nested(const Expr& assumption, const std::function<void(Graph& body)>& fill);
  /// Adds `value`, or a copy that a kernel of the body writes, to the body's outputs.
  Buffer yield(Graph& body, const Buffer& value);
  Expr plan_condition(const Expr& condition);
  Var joined_size(Flow& flow, const Expr& first, const Expr& second);
  void add_stack(Control& control, const Buffer& part, uint64_t first_inner_id);

  void assume(const Expr& condition);
  /// Whether these elements can stand in for their value. As data they would wrap, and an index
  /// must not, so a product of sizes gets a check and anything wilder stays data.
  bool take_as_indices(const Exprs& elements);
  std::string next_name();
  Var name_size(const Expr& extent);
  Expr fold_load(const Expr& load) const;
  Buffer add(const Definition& definition);
  Expr known_element(const Buffer& value, int64_t position) const;
  Expr fit_plane(const Expr& load, const std::vector<Axis>& axes) const;
  std::optional<Exprs> evaluate_stage(const Stage& stage) const;

  Graph graph_;
  /// The nodes so far of the graphs around the one that is being built.
  std::vector<std::vector<Node>> outer_nodes_;
  SizeFacts facts_;
  Verdicts verdicts_;
  std::vector<Guess> guesses_;
  std::map<Expr, Var> reads_;
  /// The symbols whose values depend on data.
  std::vector<Var> data_symbols_;
  std::map<Buffer, Exprs> elements_;
  std::map<Buffer, Buffer> reshaped_from_;
  /// The element-wise stages that make int64 values.
  std::map<Buffer, Stage> index_stages_;
  std::string origin_;
  std::string name_;
  int names_given_ = 0;
};

/// The extents, if all are constants.
std::optional<Dims> static_dims(const Exprs& shape);

}  // namespace tw

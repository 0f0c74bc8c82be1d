#pragma once

// Translates one function. Its methods are in statements.cpp, loops.cpp, jumps.cpp,
// helpers.cpp, blocks.cpp and buffers.cpp.

#include <functional>

#include "script/expressions.h"
#include "script/flow.h"

namespace tw::script {

/// The types of the locals that start as bare numbers and later get wider values.
using LocalTypes = std::map<LocalKey, DType>;

class Translator {
 public:
  /// If it adds to `local_types`, the result is void, and the function must be translated again.
  Translator(Evaluator& evaluator, LocalTypes& local_types)
      : eval_(evaluator), local_types_(local_types) {}

  Function function(const FunctionSyntax& syntax);

 private:
  using Binder = std::function<void()>;

  /// A stretch of a suite. Each but the first is the body of a local, of a launched thread, or of
  /// a test that nothing has jumped.
  struct Segment {
    std::variant<std::monostate, Let, For, If> opener;
    Seq seq;
  };

  /// A block whose body is being read.
  struct OpenBlock {
    Block block;
    bool has_predicate = false;
    /// The loops between it and its parent block.
    std::vector<For> loops;
  };

  /// A suite that is being read.
  struct Frame {
    std::vector<Segment> segments{1};
    /// The block whose own suite this is, if any.
    OpenBlock* block = nullptr;
  };

  /// A loop or a function that is being read. Its flags are loads of bools, or the constant true.
  struct Exit {
    bool is_function = false;
    /// Cleared when it ends, and when the rest of this turn is skipped.
    Expr goes_on = true;
    Expr is_live = true;
    /// For a helper that returns in several places: the frame that is to hold its results, and
    /// those.
    Frame* caller = nullptr;
    std::optional<std::vector<Mutable>> results;
    bool returns_tuple = false;
  };

  // statements.cpp
  /// Reads a suite in a scope of its own, in which `prepare` runs first.
  Stmt suite(Suite statements, const Binder& prepare = {}, OpenBlock* block = nullptr);
  void translate(Suite statements);
  void statement(const Statement& syntax, Suite rest);
  void command(const SyntaxNode& call);
  void with(const Statement& syntax);
  void branch(const Statement& syntax, Suite rest);
  void assign(const Statement& syntax, Suite rest);
  bool declaration(const SyntaxNode& target, const SyntaxNode& call);
  void assign_value(const SyntaxNode& target, const ScriptValue& value, Suite rest);
  void assign_element(const SyntaxNode& target, const ScriptValue& value, bool may_fuse = false);
  void define_local(const SyntaxNode& target, const Typed& value, Suite rest,
                    bool is_annotated = false);
  void assign_local(const Mutable& local, const Typed& value, bool may_fuse = false);
  Mutable make_mutable(const std::string& name, LocalKey key, const Typed& value);
  /// Whether several iterations of some loop update the element.
  bool is_accumulator(const Expr& element) const;
  void store(const Expr& element, const Typed& value, bool may_fuse = false);
  Var let(const std::string& name, const Expr& value);
  void emit(const Stmt& stmt) { frame_->segments.back().seq.stmts.push_back(stmt); }
  void deepen(size_t levels);
  /// The `count` names that a target lists.
  static std::vector<std::string> names(const SyntaxNode& target, size_t count);

  // loops.cpp
  void loop(const Statement& syntax, Suite rest);
  /// The local that keeps a counter's last value, if the loop has a `break` and there is a use.
  std::optional<Mutable> lasting_counter(const Statement& syntax, const std::string& name,
                                         Suite rest);
  void launch_thread(const SyntaxNode& target, const SyntaxNode& call);

  // jumps.cpp
  Expr make_flag(const std::string& name);
  /// Call this, and then `loop_body`. Returns what must hold for each turn to run.
  Expr open_loop(Suite body, bool is_left_early = false);
  Stmt loop_body(Suite body, const Binder& prepare);
  void while_loop(const Statement& syntax);
  void enter_function(Suite body, Frame* caller = nullptr);
  void jump(const Statement& syntax);
  void skip_rest_after_jump();

  // helpers.cpp
  /// Puts the helper's body here, to run if `condition` holds.
  ScriptValue call(const Helper& helper, const CallArguments& arguments, const Expr& condition);
  void bind_arguments(const Helper& helper, const CallArguments& arguments);
  void give_result(Exit& function, const ScriptValue& value);
  /// The value with its numbers as they are now, whatever is stored later.
  ScriptValue frozen(ScriptValue value);

  // blocks.cpp
  void block(const Statement& syntax);
  void declare_listed_axes(const SyntaxNode& domains, const SyntaxNode& target);
  void declare_axes(const std::string& function, const SyntaxNode& target, const SyntaxNode& call);
  void add_axis(const std::string& name, Axis axis, DType declared);
  void init(const Statement& syntax);
  /// These refuse the use of a local or a buffer that the open block's body defines.
  void check_header(const Expr& e) const;
  void check_before_body(std::string_view part, const std::vector<Var>& vars,
                         const std::vector<Buffer>& buffers) const;
  bool block_command(const std::string& function, const SyntaxNode& call);
  Block& open_block(std::string_view construct) const;

  // buffers.cpp
  void parameters(const FunctionSyntax& syntax);
  Exprs shape(const ScriptValues& layout);
  View parameter_buffer(const std::string& name, const ScriptValues& layout);
  View match_buffer(const std::string& name, const SyntaxNode& call);
  View match_region(const std::string& name, const Region& region, const ScriptValues& layout);
  View allocate(const std::string& name, const std::string& function, const SyntaxNode& call);
  Region region_of(const SyntaxNode& node);
  void match_layout(const View& view, const ScriptValues& layout);
  void own(const Buffer& buffer) { frame_->segments.back().seq.buffers.push_back(buffer); }
  Expr snapshot(const Expr& index);

  Evaluator& eval_;
  LocalTypes& local_types_;
  std::vector<Param> params_;
  Frame* frame_ = nullptr;
  /// The enclosing loops, without bodies, and how many of them are outside the enclosing block.
  std::vector<For> loops_;
  size_t outer_loops_ = 0;
  /// The innermost block, unless this is its `init`.
  const Block* updating_ = nullptr;
  size_t depth_ = 0;
  /// The values of the axes so far, and how many loops were around each mutable local's start.
  VarMap bindings_;
  std::map<Buffer, size_t> cell_depths_;
  /// Innermost last.
  std::vector<Exit> exits_;
  /// The places of the calls that are being read, which tell one use of a helper from another.
  std::string call_path_;
  size_t calls_ = 0;
};

}  // namespace tw::script

#pragma once

// Evaluates a script's expressions, and keeps the names that they use.

#include <functional>
#include <set>

#include "script/parser.h"
#include "script/syntax.h"
#include "script/value.h"

namespace tw::script {

/// Locals and composed functions repeat their operands, so a short text can mean a huge value.
inline constexpr int kMaxWeight = 20000;

class Evaluator {
 public:
  Evaluator(const std::map<std::string, ScriptConstant>& captured, std::string prefix)
      : captured_(captured), prefix_(std::move(prefix)) {}

  ScriptValue evaluate(const SyntaxNode& node);
  Typed number(const SyntaxNode& node) { return evaluate(node).number(); }
  /// Like `evaluate`, where only integers make sense. There `/` truncates, as it did until 2022.
  ScriptValue evaluate_indices(const SyntaxNode& node);
  /// The arguments of a call, or the items of a subscript.
  CallArguments arguments(const SyntaxNode& call);
  CallArguments index_arguments(const SyntaxNode& call);
  /// The canonical name of the builtin that `node` calls or subscripts, if it does.
  std::string callee(const SyntaxNode& node) const;
  /// An extent or a stride. Names in a quoted one declare symbols.
  Expr dimension(const ScriptValue& value);
  /// A load of the element that a subscript of a buffer, or `T.load`, names.
  Expr element(const ScriptValue& source, const ScriptValue& indices) const;

  /// The outermost scope is the module's, and the next is the function's.
  void enter_scope();
  void leave_scope() { scopes_.pop_back(); }
  void bind(const std::string& name, ScriptValue value);
  /// What a name is bound to inside the function, or null.
  const ScriptValue* local(const std::string& name) const;
  bool is_in_innermost_scope(const std::string& name) const;
  bool is_defined(const std::string& name) const;

  /// Binds a `def`. One at the top level is read only when it is called, since it may be any
  /// Python.
  void define(const Statement& syntax);
  void define_later(const Line& line);
  /// A scope that sees what the helper's definition does.
  void enter_helper(const Helper& helper);
  bool calls_helper(const SyntaxNode& node) const;
  /// Inlines a call that happens if the condition holds.
  std::function<ScriptValue(const Helper&, const CallArguments&, const Expr&)> call_helper;

  /// An expression reads its arrays when its statement runs, which is after any helper in it. These
  /// let a call see that it would change an operand to its left.
  void start_statement() { read_.clear(); }
  void note_store(const Buffer& buffer) { stored_.push_back(buffer); }

  /// A new size, or the one that a quoted dimension has declared under this name.
  Typed declare_symbol(const std::string& name, DType declared);
  /// The size that `T.int32()`, `T.var(...)` or the like declares, if `node` is such a call.
  std::optional<Typed> symbol_declaration(const SyntaxNode& node, const std::string& name);
  /// Says that the caller's arguments give the symbols in `extent`.
  void close_symbols(const Expr& extent);
  /// Whether `declared` equals `actual`. A symbol without a value takes it, in this scope.
  bool match_index(const Expr& declared, const Expr& actual);

 private:
  struct Scope {
    std::map<std::string, ScriptValue> names;
    VarMap symbol_values;
    /// If it is a helper's, the number of scopes further out that it sees.
    std::optional<size_t> visible;
  };

  ScriptValue dispatch(const SyntaxNode& node);
  const ScriptValue* find(const std::string& name, size_t outermost = 0) const;
  std::optional<ScriptValue> lookup(const SyntaxNode& node) const;
  ScriptValue attribute(const SyntaxNode& node);
  ScriptValues spread(std::span<const SyntaxNode> nodes);
  ScriptValue subscript(const SyntaxNode& node);
  ScriptValue operation(const SyntaxNode& node);
  ScriptValue call(const SyntaxNode& node);
  /// Evaluates what matters only if `condition` holds, such as an arm of a choice.
  ScriptValue evaluate_if(const Expr& condition, const SyntaxNode& node);
  ScriptValue choice(const SyntaxNode& test, const SyntaxNode& first, const SyntaxNode& second);
  ScriptValue inline_call(const Helper& helper, const SyntaxNode& node);
  std::optional<Helper> helper_named(const SyntaxNode& node) const;
  ScriptValue builtin_call(const std::string& name, const SyntaxNode& node);
  void declare_unknown_names(const SyntaxNode& node);

  const std::map<std::string, ScriptConstant>& captured_;
  std::string prefix_;
  std::vector<Scope> scopes_{1};
  std::set<Var> open_symbols_;
  std::map<std::string, Typed> quoted_symbols_;
  bool in_index_ = false;
  /// Inside Python's `int`, `float` and `round`, `/` is Python's too.
  bool in_conversion_ = false;
  std::vector<Buffer> read_;
  std::vector<Buffer> stored_;
  std::map<std::string, const Line*> later_helpers_;
  /// What must hold for the current expression to be evaluated.
  Expr wanted_ = true;
};

}  // namespace tw::script

#pragma once

// Evaluates a script's expressions, and keeps the names that they use.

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

  Value evaluate(const Node& node);
  Typed number(const Node& node) { return evaluate(node).number(); }
  /// Like `evaluate`, where only integers make sense. There `/` truncates, as it did until 2022.
  Value evaluate_indices(const Node& node);
  /// The arguments of a call, or the items of a subscript.
  Arguments arguments(const Node& call);
  Arguments index_arguments(const Node& call);
  /// The canonical name of the builtin that `node` calls or subscripts, if it does.
  std::string callee(const Node& node) const;
  /// An extent or a stride. Names in a quoted one declare symbols.
  Expr dimension(const Value& value);
  /// A load of the element that a subscript of a buffer, or `T.load`, names.
  Expr element(const Value& source, const Value& indices) const;

  /// The outermost scope is the module's, and the next is the function's.
  void enter_scope();
  void leave_scope() { scopes_.pop_back(); }
  void bind(const std::string& name, Value value);
  /// What a name is bound to inside the function, or null.
  const Value* local(const std::string& name) const;
  bool is_in_innermost_scope(const std::string& name) const;

  /// A new size, or the one that a quoted dimension has declared under this name.
  Typed declare_symbol(const std::string& name, DType declared);
  /// The size that `T.int32()`, `T.var(...)` or the like declares, if `node` is such a call.
  std::optional<Typed> symbol_declaration(const Node& node, const std::string& name);
  /// Says that the caller's arguments give the symbols in `extent`.
  void close_symbols(const Expr& extent);
  /// Whether `declared` equals `actual`. A symbol without a value takes it, in this scope.
  bool match_index(const Expr& declared, const Expr& actual);

 private:
  struct Scope {
    std::map<std::string, Value> names;
    VarMap symbol_values;
  };

  Value dispatch(const Node& node);
  const Value* find(const std::string& name, size_t outermost = 0) const;
  std::optional<Value> lookup(const Node& node) const;
  Value attribute(const Node& node);
  Values spread(std::span<const Node> nodes);
  Value subscript(const Node& node);
  Value operation(const Node& node);
  Value call(const Node& node);
  Value builtin_call(const std::string& name, const Node& node);
  void declare_unknown_names(const Node& node);

  const std::map<std::string, ScriptConstant>& captured_;
  std::string prefix_;
  std::vector<Scope> scopes_{1};
  std::set<Var> open_symbols_;
  std::map<std::string, Typed> quoted_symbols_;
  bool in_index_ = false;
};

}  // namespace tw::script

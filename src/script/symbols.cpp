// The part of Evaluator that declares symbolic sizes and gives them values.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "script/expressions.h"

namespace tw::script {

Typed Evaluator::declare_symbol(const std::string& name, DType declared) {
  if (!declared.is_integer()) {
    fail("expected an integer type for the size '{}', but found {}", name, declared.name());
  }
  const auto quoted = quoted_symbols_.find(name);
  if (quoted != quoted_symbols_.end()) return {quoted->second.expr, declared};
  const Var var = make_size_var(name);
  open_symbols_.insert(var);
  return {var, declared};
}

std::optional<Typed> Evaluator::symbol_declaration(const SyntaxNode& node,
                                                   const std::string& name) {
  if (node.kind != SyntaxNode::Kind::Call) return std::nullopt;
  const std::string function = callee(node);
  if (function == "TypeVar") return declare_symbol(name, kInt64);
  if (function == "var") {
    return declare_symbol(name, arguments(node).match({"dtype", "name"}, 1)[0].dtype());
  }
  if (function == "dynamic") {
    const ScriptValue type = arguments(node).match({"name", "dtype"}, 1)[1];
    return declare_symbol(name, type ? type.dtype() : kInt64);
  }
  const std::optional<DType> type = parse_dtype(function);
  const bool has_value =
      node.items.size() > 1 &&
      (node.items[1].kind != SyntaxNode::Kind::Keyword || node.items[1].text != "is_size_var");
  if (!type || has_value) return std::nullopt;
  return declare_symbol(name, *type);
}

void Evaluator::declare_unknown_names(const SyntaxNode& node) {
  if (node.kind == SyntaxNode::Kind::Name && !lookup(node)) {
    const Typed symbol = declare_symbol(node.text, kInt32);
    quoted_symbols_[node.text] = symbol;
    bind(node.text, {symbol});
  }
  if (node.kind == SyntaxNode::Kind::Attribute) return;
  for (const SyntaxNode& item : node.items) declare_unknown_names(item);
}

Expr Evaluator::dimension(const ScriptValue& value) {
  if (value.as<std::string>() == nullptr) return value.index();
  const SyntaxNode node = read_quoted_expression(value.text(), value.at);
  declare_unknown_names(node);
  return evaluate_indices(node).index();
}

void Evaluator::close_symbols(const Expr& extent) {
  for (const Var& var : vars_in(extent)) open_symbols_.erase(var);
}

bool Evaluator::match_index(const Expr& declared, const Expr& actual) {
  VarMap& values = scopes_.back().symbol_values;
  const Expr known = substitute(declared, values);
  if (!open_symbols_.contains(known) || uses(actual, known)) return same_index(known, actual);
  values[known] = actual;
  return true;
}

}  // namespace tw::script

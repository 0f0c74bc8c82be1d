// The part of Evaluator that knows the helper functions.

#include "script/expressions.h"

namespace tw::script {

void Evaluator::define(const Statement& syntax) {
  bind(syntax.target.text, {Helper{std::make_shared<const Statement>(syntax), scopes_.size()}});
}

void Evaluator::define_later(const Line& line) { later_helpers_[line.tokens[1].text] = &line; }

void Evaluator::enter_helper(const Helper& helper) {
  enter_scope();
  scopes_.back().visible = helper.scopes;
}

std::optional<Helper> Evaluator::helper_named(const SyntaxNode& node) const {
  if (node.kind != SyntaxNode::Kind::Name) return std::nullopt;
  if (const ScriptValue* value = find(node.text))
    return value->as<Helper>() != nullptr ? std::optional(*value->as<Helper>()) : std::nullopt;
  const auto later = later_helpers_.find(node.text);
  if (later == later_helpers_.end() || !call_helper || is_defined(node.text)) return std::nullopt;
  return Helper{std::make_shared<const Statement>(read_statements(*later->second).at(0))};
}

bool Evaluator::calls_helper(const SyntaxNode& node) const {
  return (node.kind == SyntaxNode::Kind::Call && helper_named(node.items[0])) ||
         std::ranges::any_of(node.items,
                             [&](const SyntaxNode& item) { return calls_helper(item); });
}

}  // namespace tw::script

#include "script/flow.h"

#include "support/algorithm.h"

namespace tw::script {
namespace {

using StatementKind = Statement::Kind;

bool lists(const SyntaxNode& target, const std::string& name) {
  if (target.kind == SyntaxNode::Kind::Name) return target.text == name;
  return target.kind == SyntaxNode::Kind::Tuple &&
         std::ranges::any_of(target.items,
                             [&](const SyntaxNode& item) { return lists(item, name); });
}

bool mentions(const SyntaxNode& node, const std::string& name) {
  return (node.kind == SyntaxNode::Kind::Name && node.text == name) ||
         std::ranges::any_of(node.items,
                             [&](const SyntaxNode& item) { return mentions(item, name); });
}

bool is_jump(const Statement& statement) {
  return contains<StatementKind>(
      {StatementKind::Break, StatementKind::Continue, StatementKind::Return}, statement.kind);
}

}  // namespace

bool jumps_out(Suite statements, StatementKind jump) {
  return std::ranges::any_of(statements, [&](const Statement& each) {
    const bool is_loop = each.kind == StatementKind::For || each.kind == StatementKind::While;
    const bool catches =
        each.kind == StatementKind::Define || (is_loop && jump != StatementKind::Return);
    return each.kind == jump ||
           (!catches && (jumps_out(each.body, jump) || jumps_out(each.otherwise, jump)));
  });
}

bool may_jump(const Statement& statement) {
  const Suite alone(&statement, 1);
  return jumps_out(alone, StatementKind::Break) || jumps_out(alone, StatementKind::Continue) ||
         jumps_out(alone, StatementKind::Return);
}

std::optional<Statement> with_rest_inside(const Statement& statement, Suite rest) {
  const auto ends_in_jump = [](Suite arm) { return !arm.empty() && is_jump(arm.back()); };
  if (statement.kind != StatementKind::If || rest.empty() ||
      ends_in_jump(statement.body) == ends_in_jump(statement.otherwise))
    return std::nullopt;
  Statement whole = statement;
  std::vector<Statement>& open = ends_in_jump(whole.body) ? whole.otherwise : whole.body;
  open.insert(open.end(), rest.begin(), rest.end());
  return whole;
}

bool always_returns(Suite statements) {
  return std::ranges::any_of(statements, [](const Statement& each) {
    const bool is_endless = each.kind == StatementKind::While && each.value.text == "True" &&
                            !jumps_out(each.body, StatementKind::Break);
    return each.kind == StatementKind::Return || is_endless ||
           (each.kind == StatementKind::If && always_returns(each.body) &&
            always_returns(each.otherwise));
  });
}

bool reassigns(Suite statements, const std::string& name) {
  for (const Statement& each : statements) {
    // An annotated assignment or a loop without a break declares another variable of that name.
    if (lists(each.target, name)) {
      if (each.kind == Statement::Kind::Assign) return !each.annotation;
      if (jumps_out(each.body, StatementKind::Break)) return true;
    } else if (each.kind != StatementKind::Define &&
               (reassigns(each.body, name) || reassigns(each.otherwise, name))) {
      return true;
    }
  }
  return false;
}

std::vector<std::string> surely_assigned(Suite statements) {
  std::vector<std::string> names;
  for (const Statement& each : statements) {
    const SyntaxNode& target = each.target;
    if (each.kind == StatementKind::Assign && !each.annotation) {
      for (const SyntaxNode& item :
           target.kind == SyntaxNode::Kind::Tuple ? target.items : std::vector{target}) {
        if (item.kind == SyntaxNode::Kind::Name) push_unique(names, item.text);
      }
    }
    if (each.kind != StatementKind::If) continue;
    const std::vector<std::string> first = surely_assigned(each.body);
    const std::vector<std::string> second = surely_assigned(each.otherwise);
    for (const std::string& name : concat(first, second)) {
      if ((contains(first, name) || std::ranges::any_of(each.body, is_jump)) &&
          (contains(second, name) || std::ranges::any_of(each.otherwise, is_jump)))
        push_unique(names, name);
    }
  }
  return names;
}

bool reads_first(Suite statements, const std::string& name) {
  for (const Statement& each : statements) {
    const bool binds = lists(each.target, name);
    if (mentions(each.value, name) || (!binds && mentions(each.target, name))) return true;
    if (binds && each.kind == StatementKind::Assign) return false;
    if (!binds && (reads_first(each.body, name) || reads_first(each.otherwise, name))) return true;
  }
  return false;
}

}  // namespace tw::script

#include <utility>

#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ir/verifier.h"
#include "script/translator.h"

namespace tw::script {
namespace {

/// Every pass recurses over loops, blocks and locals.
constexpr size_t kMaxDepth = 500;
/// An index that is larger than this stays a local.
constexpr int kMaxSubstitutedWeight = 256;

Stmt without_root_block(const Stmt& body) {
  Seq top = as_seq(body);
  const Block* root = top.stmts.size() == 1 ? top.stmts[0].as<Block>() : nullptr;
  if (root == nullptr || root->name != "root" || !root->axes.empty() || root->init ||
      !is_true(root->predicate)) {
    return body;
  }
  return make_stmt(Seq{top.buffers, {root->body}});
}

}  // namespace

Function Translator::function(const FunctionSyntax& syntax) {
  eval_.call_helper = [this](const Helper& helper, const CallArguments& arguments,
                             const Expr& condition) { return call(helper, arguments, condition); };
  const Stmt body = suite(syntax.body, [&] {
    parameters(syntax);
    enter_function(syntax.body);
  });
  for (size_t i = 0; i < params_.size(); ++i) {
    if (std::visit([](const auto& param) { return static_cast<bool>(param); }, params_[i]))
      continue;
    fail_at(syntax.params[i].at, "expected a T.match_buffer for the handle '{}'",
            syntax.params[i].text);
  }
  Function func{syntax.name, params_, without_root_block(body)};
  verify(func);
  return func;
}

void Translator::deepen(size_t levels) {
  depth_ += levels;
  if (depth_ > kMaxDepth) fail("loops, blocks and locals are nested too deeply");
}

Stmt Translator::suite(Suite statements, const Binder& prepare, OpenBlock* block) {
  Frame frame{.block = block};
  Frame* const outer = std::exchange(frame_, &frame);
  const size_t depth = depth_;
  const size_t loop_count = loops_.size();
  deepen(1);
  eval_.enter_scope();
  if (prepare) prepare();
  translate(statements);
  eval_.leave_scope();
  loops_.resize(loop_count);
  depth_ = depth;
  frame_ = outer;

  Stmt rest;
  for (size_t i = frame.segments.size(); i-- > 0;) {
    Segment& segment = frame.segments[i];
    segment.seq.stmts.push_back(rest);
    rest = make_stmt(segment.seq);
    std::visit(Cases{[](std::monostate) {},
                     [&](const If& guard) { rest = make_stmt(If{guard.condition, rest}); },
                     [&](auto opener) {
                       opener.body = rest;
                       rest = make_stmt(std::move(opener));
                     }},
               segment.opener);
  }
  return rest;
}

void Translator::translate(Suite statements) {
  for (size_t i = 0; i < statements.size(); ++i) {
    if (const auto whole = with_rest_inside(statements[i], statements.subspan(i + 1)))
      return located(whole->at, [&] { branch(*whole, {}); });
    located(statements[i].at, [&] { statement(statements[i], statements.subspan(i + 1)); });
    if (i + 1 < statements.size() && may_jump(statements[i])) skip_rest_after_jump();
  }
}

void Translator::statement(const Statement& syntax, Suite rest) {
  eval_.start_statement();
  switch (syntax.kind) {
    case Statement::Kind::Expression: return command(syntax.value);
    case Statement::Kind::Assign: return assign(syntax, rest);
    case Statement::Kind::For: return loop(syntax, rest);
    case Statement::Kind::With: return with(syntax);
    case Statement::Kind::If: return branch(syntax, rest);
    case Statement::Kind::While: return while_loop(syntax);
    case Statement::Kind::Define: return eval_.define(syntax);
    default: return jump(syntax);
  }
}

void Translator::command(const SyntaxNode& call) {
  // These state what the compiler works out for itself.
  static const std::set<std::string_view> hints = {"reads", "writes", "func_attr", "assume",
                                                   "preflattened_buffer"};
  const std::string function = eval_.callee(call);
  if (call.kind == SyntaxNode::Kind::String || hints.contains(function)) return;
  if (block_command(function, call)) return;
  if (function == "launch_thread") return launch_thread({}, call);
  if (function == "evaluate" && call.items.size() == 2) {
    if (!hints.contains(eval_.callee(call.items[1]))) eval_.number(call.items[1]);
  } else if (function == "store") {
    const ScriptValues args =
        eval_.arguments(call).match({"data", "index", "value", "predicate"}, 3);
    const Binder write = [&] { store(eval_.element(args[0], args[1]), args[2].number()); };
    emit(make_stmt(If{args[3] ? as_condition(args[3].number()) : true, suite({}, write), {}}));
  } else {
    if (eval_.evaluate(call) || call.kind != SyntaxNode::Kind::Call)
      fail("this value is never used; expected an assignment");
  }
}

void Translator::with(const Statement& syntax) {
  const std::string function = eval_.callee(syntax.value);
  if (function == "block") return block(syntax);
  if (function == "init") return init(syntax);
  emit(suite(syntax.body, [&] {
    if (function == "LetStmt" || function == "let") {
      const ScriptValues args =
          eval_.arguments(syntax.value).match({"value", "type_annotation"}, 1);
      const Typed& value = args[0].number();
      const DType type = args[1] ? args[1].dtype() : value.declared;
      const std::string name = names(syntax.target, 1)[0];
      eval_.bind(name, {typed(let(name, convert(type, value)))});
    } else if (!declaration(syntax.target, syntax.value)) {
      fail_at(syntax.value.at, "expected T.block, T.init, T.LetStmt, T.launch_thread or a buffer");
    }
  }));
}

void Translator::branch(const Statement& syntax, Suite rest) {
  const Expr condition = as_condition(eval_.number(syntax.value));
  // As in Python, a name that both arms assign outlives them.
  for (const std::string& name : surely_assigned({&syntax, 1})) {
    if (!eval_.is_defined(name) && reads_first(rest, name))
      eval_.bind(name, {make_mutable(name, {syntax.at, name}, bare_number(0))});
  }
  // A captured constant may rule out a branch that would not even translate.
  const Stmt then_case = is_false(condition) ? make_seq({}) : suite(syntax.body);
  emit(make_stmt(If{condition, then_case, is_true(condition) ? Stmt() : suite(syntax.otherwise)}));
}

std::vector<std::string> Translator::names(const SyntaxNode& target, size_t count) {
  if (!target && count > 0) fail("expected 'as' and {} name{}", count, count == 1 ? "" : "s");
  std::vector<std::string> found;
  if (!target) return found;
  for (const SyntaxNode& item :
       target.kind == SyntaxNode::Kind::Tuple ? target.items : std::vector{target}) {
    if (item.kind != SyntaxNode::Kind::Name) fail_at(item.at, "expected a name");
    if (item.text != "_" && contains(found, item.text)) {
      fail_at(item.at, "'{}' is listed twice", item.text);
    }
    found.push_back(item.text);
  }
  if (found.size() != count) {
    fail_at(target.at, "expected {} name{}, but found {}", count, count == 1 ? "" : "s",
            found.size());
  }
  return found;
}

/// Returns false, having done nothing, unless `call` declares something.
bool Translator::declaration(const SyntaxNode& target, const SyntaxNode& call) {
  const std::string function = eval_.callee(call);
  const auto name = [&] { return names(target, 1)[0]; };
  if (function.starts_with("axis.")) {
    declare_axes(function, target, call);
  } else if (function == "match_buffer") {
    eval_.bind(name(), {match_buffer(name(), call)});
  } else if (contains<std::string_view>({"alloc_buffer", "decl_buffer", "Buffer", "allocate"},
                                        function)) {
    eval_.bind(name(), {allocate(name(), function, call)});
  } else if (function == "launch_thread") {
    launch_thread(target, call);
  } else if (function == "env_thread") {
    eval_.bind(name(), {Thread{eval_.arguments(call).match({"thread"}, 1)[0].text()}});
  } else if (function == "meta_var" && target.kind == SyntaxNode::Kind::Name) {
    eval_.bind(name(), eval_.evaluate(call));
  } else if (const std::optional<Typed> symbol = eval_.symbol_declaration(call, target.text)) {
    eval_.bind(name(), {*symbol});
  } else {
    return false;
  }
  return true;
}

void Translator::assign(const Statement& syntax, Suite rest) {
  const SyntaxNode& target = syntax.target;
  const SyntaxNode& source = syntax.value;
  if (declaration(target, source)) return;
  const bool lists_sizes = target.kind == SyntaxNode::Kind::Tuple &&
                           source.kind == SyntaxNode::Kind::Tuple && !source.items.empty() &&
                           target.items.size() == source.items.size();
  if (lists_sizes && declaration(target.items[0], source.items[0])) {
    for (size_t i = 1; i < source.items.size(); ++i) {
      if (declaration(target.items[i], source.items[i])) continue;
      fail_at(source.items[i].at, "expected another declaration, such as T.int32()");
    }
    return;
  }

  const bool binds = eval_.callee(source) == "bind";
  const ScriptValue value =
      binds ? eval_.arguments(source).match({"value"}, 1)[0] : eval_.evaluate(source);
  if (syntax.annotation || binds) {
    const SyntaxNode& note = syntax.annotation;
    const bool has_type = eval_.callee(note) == "let";
    ScriptValue type = eval_.evaluate(has_type ? note.items[1] : note);
    if (type.as<Builtin>() != nullptr && type.as<Builtin>()->name == "let") type = {};
    Typed local = value.number();
    if (type) {
      const bool stays_index = is_index(local.expr) && type.dtype() == kInt32;
      const Expr converted = convert(type.dtype(), local);
      local = {stays_index ? local.expr : converted, type.dtype()};
    }
    return define_local(target, local, rest, static_cast<bool>(type));
  }

  const bool is_sum = source.kind == SyntaxNode::Kind::Operator && source.text == "+";
  const ScriptValue* known =
      target.kind == SyntaxNode::Kind::Name ? eval_.local(target.text) : nullptr;
  if (known != nullptr && known->as<Mutable>() != nullptr)
    return assign_local(*known->as<Mutable>(), value.number(), is_sum);
  if (target.kind == SyntaxNode::Kind::Subscript) return assign_element(target, value, is_sum);
  const bool is_chain = target.kind == SyntaxNode::Kind::Tuple && target.text == "=";
  assign_value(target, is_chain ? ScriptValue{ScriptValues(target.items.size(), value)} : value,
               rest);
}

void Translator::assign_element(const SyntaxNode& target, const ScriptValue& value, bool may_fuse) {
  const ScriptValue owner = eval_.evaluate(target.items[0]);
  if (owner.as<Pointer>() == nullptr) owner.view();
  store(eval_.number(target).expr, value.number(), may_fuse);
}

void Translator::assign_value(const SyntaxNode& target, const ScriptValue& value, Suite rest) {
  if (target.kind == SyntaxNode::Kind::Tuple) {
    ScriptValues items = value.items();
    SyntaxNode plain = target;
    for (SyntaxNode& item : plain.items) {
      if (item.kind == SyntaxNode::Kind::Subscript) item = {SyntaxNode::Kind::Name, item.at, "_"};
    }
    const std::vector<std::string> listed = names(plain, items.size());
    // Every item is read before any is assigned.
    for (size_t i = 0; i < items.size(); ++i) {
      auto* number = std::get_if<Typed>(&items[i].form);
      if (number != nullptr && number->expr->has_data) number->expr = let(listed[i], number->expr);
    }
    for (size_t i = 0; i < items.size(); ++i) assign_value(target.items[i], items[i], rest);
    return;
  }
  if (target.kind == SyntaxNode::Kind::Subscript) return assign_element(target, value);
  const std::string name = names(target, 1)[0];
  const ScriptValue* known = eval_.local(name);
  if (known != nullptr && known->as<Mutable>() != nullptr) {
    return assign_local(*known->as<Mutable>(), value.number());
  }
  if (known != nullptr && !eval_.is_in_innermost_scope(name)) {
    fail_at(target.at, "'{}' cannot be assigned; expected a local number or a new name", name);
  }
  if (value.as<Typed>() != nullptr) return define_local(target, value.number(), rest);
  eval_.bind(name, frozen(value));
}

void Translator::assign_local(const Mutable& local, const Typed& value, bool may_fuse) {
  const DType type = local.cell->type;
  // An index is computed in int64, whatever it is declared as.
  const DType given = is_index(value.expr) && !value.bare ? kIndex : value.declared;
  const bool loses_kind =
      (given.is_float() && !type.is_float()) || (type.is_bool() && !given.is_bool());
  const DType room = given.is_narrow_float() ? kFloat32 : given == kUInt32 ? kInt64 : given;
  if (local.untyped_at && common_type({{{}, type}, {{}, room}}) != type) {
    DType& widest = local_types_.try_emplace(*local.untyped_at, type).first->second;
    widest = common_type({{{}, widest}, {{}, room}});
  } else if (loses_kind && !local.is_annotated) {
    fail(
        "'{0}' is {1}, so this {2} would be cut down; expected a cast here, or '{0}' to start as "
        "{2}",
        local.cell->name, type.name(), given.name());
  }
  store(local.cell[{0}], value, may_fuse);
}

Mutable Translator::make_mutable(const std::string& name, LocalKey key, const Typed& value) {
  key.second += call_path_;
  const auto widened = local_types_.find(key);
  const Buffer cell(name, widened != local_types_.end() ? widened->second : value.declared, {1},
                    "local");
  own(cell);
  store(cell[{0}], typed(convert(cell->type, value)));
  cell_depths_[cell] = loops_.size();
  return {cell, value.bare ? std::optional(key) : std::nullopt};
}

void Translator::define_local(const SyntaxNode& target, const Typed& value, Suite rest,
                              bool is_annotated) {
  const std::string name = names(target, 1)[0];
  if (reassigns(rest, name)) {
    Mutable local = make_mutable(name, {target.at, name}, value);
    local.is_annotated = is_annotated;
    return eval_.bind(name, {local});
  }
  const Expr& e = value.expr;
  const bool is_transparent = (is_index(e) || (e.type().is_bool() && !e->has_data) || value.bare) &&
                              e->weight <= kMaxSubstitutedWeight;
  eval_.bind(name, {is_transparent ? value : typed(let(name, cast(value.declared, e)))});
}

Var Translator::let(const std::string& name, const Expr& value) {
  deepen(1);
  Var var = make_value_var(name, value.type());
  frame_->segments.push_back({Let{var, value, {}}, {}});
  return var;
}

bool Translator::is_accumulator(const Expr& element) const {
  if (updating_ != nullptr && !updating_->axes_of(AxisKind::Reduce).empty()) return true;
  const auto born = cell_depths_.find(element->buffer);
  const size_t first = born != cell_depths_.end() ? born->second : 0;
  const Expr place = substitute(element, bindings_);
  return std::ranges::any_of(slice(loops_, first),
                             [&](const For& loop) { return !uses(place, loop.var); });
}

void Translator::store(const Expr& element, const Typed& value, bool may_fuse) {
  Expr stored = cast(element.type(), value.expr);
  if (may_fuse && is_accumulator(element) && stored.op() == Op::Add && stored.type().is_float()) {
    const size_t side = index_of(stored->args, element);
    if (side < 2 && stored.arg(1 - side).op() == Op::Mul) {
      stored = combine(Reducer::Sum, element, stored.arg(1 - side));
    }
  }
  eval_.note_store(element->buffer);
  emit(make_stmt(Store{element->buffer, element->args, stored, {}}));
}

}  // namespace tw::script

// The IR has no jumps. Each clears a flag instead, and what it would skip runs under a test:
//
//   for k in range(n):                    goes_on = True
//       if X[k] < 0: break        =>      for k in range(n):
//       total += X[k]                         if goes_on:
//                                                 if X[k] < 0: goes_on = False
//                                                 if goes_on: total += X[k]
//
// A loop whose whole body is under such a test stops when it fails: see `exit_test`.

#include <ranges>

#include "script/translator.h"

namespace tw::script {
namespace {

Stmt clear(const Expr& flag) {
  return is_true(flag) ? make_seq({}) : make_stmt(Store{flag->buffer, flag->args, false});
}

}  // namespace

Expr Translator::make_flag(const std::string& name) {
  return make_mutable(name, {}, typed(true)).cell[{0}];
}

Expr Translator::open_loop(Suite body, bool is_left_early) {
  is_left_early |=
      jumps_out(body, Statement::Kind::Break) || jumps_out(body, Statement::Kind::Return);
  const Expr goes_on = is_left_early ? make_flag("goes_on") : Expr(true);
  exits_.push_back({.goes_on = goes_on, .is_live = goes_on});
  return goes_on;
}

Stmt Translator::loop_body(Suite body, const Binder& prepare) {
  Stmt result = suite(body, [&] {
    if (jumps_out(body, Statement::Kind::Continue)) exits_.back().is_live = make_flag("is_live");
    prepare();
  });
  exits_.pop_back();
  return result;
}

void Translator::while_loop(const Statement& syntax) {
  const bool is_formula = !eval_.calls_helper(syntax.value);
  const Expr condition = is_formula ? as_condition(eval_.number(syntax.value)) : Expr(true);
  if (is_false(condition)) return;
  const Expr goes_on = open_loop(syntax.body, !is_formula);
  const Stmt body = loop_body(syntax.body, [&] {
    loops_.push_back({.var = make_index_var("turn")});
    if (is_formula) return;
    // A helper's statements run again for each test.
    const Expr test = as_condition(eval_.number(syntax.value));
    emit(make_stmt(If{~test, clear(goes_on)}));
    frame_->segments.push_back({If{goes_on}, {}});
  });
  const Expr test = is_true(condition) ? goes_on : select(goes_on, condition, false);
  if (is_true(test)) fail("this loop never ends; expected a test that can fail, or a 'break'");
  emit(make_while(test, body));
}

void Translator::enter_function(Suite body, Frame* caller) {
  const Expr flag = jumps_out(body, Statement::Kind::Return) ? make_flag("goes_on") : Expr(true);
  exits_.push_back({true, flag, flag, caller});
}

void Translator::jump(const Statement& syntax) {
  const bool returns = syntax.kind == Statement::Kind::Return;
  if (!returns && exits_.back().is_function) fail("expected a loop around 'break' or 'continue'");
  if (returns) {
    const ScriptValue value = eval_.evaluate(syntax.value);
    give_result(*std::ranges::find_if(std::views::reverse(exits_), &Exit::is_function), value);
  }
  for (const Exit& exit : std::views::reverse(exits_)) {
    if (exit.is_live != exit.goes_on) emit(clear(exit.is_live));
    if (syntax.kind != Statement::Kind::Continue) emit(clear(exit.goes_on));
    if (!returns || exit.is_function) break;
  }
}

void Translator::skip_rest_after_jump() {
  deepen(1);
  frame_->segments.push_back({If{exits_.back().is_live}, {}});
}

}  // namespace tw::script

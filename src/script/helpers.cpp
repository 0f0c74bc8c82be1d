// A call of a helper function is replaced by its body, so the rules see only loops and stores.

#include <utility>

#include "ir/usage.h"
#include "script/translator.h"

namespace tw::script {
namespace {

/// Each level of helpers can multiply the code.
constexpr size_t kMaxCalls = 2000;
constexpr std::ptrdiff_t kMaxCallDepth = 32;

}  // namespace

ScriptValue Translator::frozen(ScriptValue value) {
  if (auto* items = std::get_if<ScriptValues>(&value.form))
    *items = map(*items, [&](const ScriptValue& item) { return frozen(item); });
  if (auto* number = std::get_if<Typed>(&value.form)) number->expr = snapshot(number->expr);
  if (value.as<Region>() != nullptr) value.expected("T.match_buffer around the region");
  return value;
}

void Translator::bind_arguments(const Helper& helper, const CallArguments& arguments) {
  const std::vector<SyntaxNode>& params = helper.syntax->value.items;
  const auto has_default = [](const SyntaxNode& param) {
    return static_cast<bool>(param.items[1]);
  };
  const ScriptValues values = arguments.match(
      map(params, [](const SyntaxNode& param) { return std::string_view(param.text); }),
      static_cast<size_t>(std::ranges::find_if(params, has_default) - params.begin()));
  const ScriptValues given = map(params, [&](const SyntaxNode& param) {
    const ScriptValue& value = values[static_cast<size_t>(&param - params.data())];
    return value ? value : eval_.evaluate(param.items[1]);
  });
  for (size_t i = 0; i < params.size(); ++i)
    assign_value({SyntaxNode::Kind::Name, params[i].at, params[i].text}, given[i],
                 helper.syntax->body);
}

void Translator::give_result(Exit& function, const ScriptValue& value) {
  if (function.caller == nullptr) {
    if (value) fail("a kernel returns nothing; expected a store to one of its arrays");
    return;
  }
  const ScriptValues items = value.items();
  if (!function.results) {
    Frame* const own = std::exchange(frame_, function.caller);
    function.results.emplace();
    function.returns_tuple = value.as<ScriptValues>() != nullptr;
    for (const ScriptValue& item : items) {
      const DType type = item.number().declared;
      const LocalKey key{0, fmt::format("result {}", function.results->size())};
      Mutable result = make_mutable("result", key, {make_const(type, 0), type, true});
      function.results->push_back(std::move(result));
    }
    frame_ = own;
  }
  if (items.size() != function.results->size())
    fail("expected {} values, as in the helper's other 'return'", function.results->size());
  for (size_t i = 0; i < items.size(); ++i) assign_local((*function.results)[i], items[i].number());
}

ScriptValue Translator::call(const Helper& helper, const CallArguments& arguments,
                             const Expr& condition) {
  if (std::ranges::count(call_path_, '/') >= kMaxCallDepth || ++calls_ > kMaxCalls)
    fail("there are too many calls of helpers. They are inlined, so none can call itself");
  const std::string outer_path = call_path_;
  call_path_ += fmt::format("/{}", arguments.at);
  const Suite body = helper.syntax->body;
  const bool ends_in_return = !body.empty() && body.back().kind == Statement::Kind::Return;
  const Suite before = body.first(body.size() - (ends_in_return ? 1 : 0));
  ScriptValue result;
  eval_.enter_helper(helper);
  if (is_true(condition) && !jumps_out(before, Statement::Kind::Return)) {
    // Its locals stay open, so that the result can be a formula of them.
    exits_.push_back({.is_function = true});
    bind_arguments(helper, arguments);
    for (size_t i = 0; i < before.size(); ++i)
      located(body[i].at, [&] { statement(body[i], body.subspan(i + 1)); });
    if (ends_in_return) result = eval_.evaluate(body.back().value);
    if (!before.empty()) result = frozen(result);
  } else {
    Frame* const caller = frame_;
    const Stmt inlined = suite(body, [&] {
      bind_arguments(helper, arguments);
      enter_function(body, caller);
    });
    emit(make_stmt(If{condition, inlined}));
    if (exits_.back().results && !exits_.back().results->empty() && !always_returns(body))
      fail("'{}' may end without a value; expected a last 'return'", helper.syntax->target.text);
    const ScriptValues items =
        map(exits_.back().results.value_or(std::vector<Mutable>()),
            [](const Mutable& each) { return ScriptValue{typed(each.cell[{0}])}; });
    if (!items.empty()) result = exits_.back().returns_tuple ? ScriptValue{items} : items[0];
  }
  exits_.pop_back();
  eval_.leave_scope();
  call_path_ = outer_path;
  return result;
}

}  // namespace tw::script

#include "script/expressions.h"

#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "script/aliases.h"
#include "script/intrinsics.h"

namespace tw::script {
namespace {

constexpr size_t kMaxItems = 1000;

/// Holds a flag at a value for as long as it lives.
class Setting {
 public:
  Setting(bool& flag, bool value) : flag_(flag), before_(std::exchange(flag, value)) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

size_t count_items(const ScriptValue& value) {
  size_t count = 1;
  if (const auto* items = value.as<ScriptValues>()) {
    for (const ScriptValue& item : *items) count += count_items(item);
  }
  return count;
}

ScriptValue from_python(const ScriptConstant& constant, Position at) {
  const auto item = [&](const ScriptConstant& each) { return from_python(each, at); };
  return std::visit(Cases{[&](const std::vector<ScriptConstant>& items) {
                            return ScriptValue{map(items, item), at};
                          },
                          [&](const std::string& text) { return ScriptValue{text, at}; },
                          [&](bool truth) { return ScriptValue{typed(truth), at}; },
                          [&](auto number) { return ScriptValue{bare_number(number), at}; }},
                    constant.value);
}

/// An annotation holds an integer or text, so anything else is kept as its text.
Annotations::mapped_type annotation(const ScriptValue& value) {
  if (const auto* number = value.as<Typed>()) {
    if (const std::optional<int64_t> whole = number->expr.as_int()) return *whole;
    return to_script(number->expr);
  }
  if (const auto* view = value.as<View>()) return view->name;
  if (value.as<std::string>() != nullptr) return value.text();
  if (value.as<ScriptValues>() == nullptr) value.expected("a number, a string or a list");
  const auto text = [](const ScriptValue& item) {
    return std::visit([](const auto& form) { return fmt::format("{}", form); }, annotation(item));
  };
  return fmt::format("[{}]", join(map(value.items(), text)));
}

Expr named_float(const ScriptValue& value) {
  const bool negative = value.text().starts_with('-');
  const std::string word = value.text().substr(negative || value.text().starts_with('+') ? 1 : 0);
  if (word != "inf" && word != "infinity" && word != "nan") {
    fail_at(value.at, R"(expected a number, "inf", "-inf" or "nan")");
  }
  return std::copysign(word == "nan" ? double{NAN} : double{INFINITY}, negative ? -1.0 : 1.0);
}

Typed converted(DType type, const ScriptValue& value) {
  if (type.is_float() && value.as<std::string>() != nullptr) {
    return typed(cast(type, named_float(value)));
  }
  return typed(convert(type, value.number()));
}

/// Unlike the identities of the IR's reducers, these are finite.
Typed extreme(DType type, bool highest) {
  const Scalar limit = highest ? Scalar::highest(type) : Scalar::lowest(type);
  return typed(make_const(type.is_float() ? Scalar{type, limit.bits - 1} : limit));
}

ScriptValue size_value(const Expr& size, Position at) {
  return {size.op() == Op::Const ? bare_number(size) : Typed{size, kInt32}, at};
}

/// A position past either end gives the last item.
Typed pick_number(const ScriptValues& items, const Expr& position) {
  Typed chosen = items.back().number();
  const Expr from_start = select(lt(position, 0), position + std::ssize(items), position);
  for (size_t at = items.size() - 1; at-- > 0;)
    chosen = choose(typed(eq(from_start, static_cast<int64_t>(at))), items[at].number(), chosen);
  return chosen;
}

ScriptValue pick(const ScriptValues& items, const ScriptValue& position) {
  constexpr int64_t kMostChoices = 64;
  const int64_t count = std::ssize(items);
  if (!position.index().as_int() && count > 0 && count <= kMostChoices)
    return {pick_number(items, position.index())};
  const int64_t at = position.index().as_int().value_or(count);
  if (at < -count || at >= count) {
    fail_at(position.at, "expected a constant position in a tuple of {} items", count);
  }
  return items[static_cast<size_t>(at < 0 ? at + count : at)];
}

}  // namespace

ScriptValue Evaluator::evaluate(const SyntaxNode& node) {
  ScriptValue value = located(node.at, [&] { return dispatch(node); });
  value.at = node.at;
  const auto* number = value.as<Typed>();
  if ((number != nullptr && number->expr->weight > kMaxWeight) || count_items(value) > kMaxItems) {
    fail_at(node.at, "this expression is too large");
  }
  return value;
}

ScriptValue Evaluator::evaluate_indices(const SyntaxNode& node) {
  const Setting index(in_index_, true);
  const Setting conversion(in_conversion_, false);
  return evaluate(node);
}

ScriptValue Evaluator::dispatch(const SyntaxNode& node) {
  using enum SyntaxNode::Kind;
  switch (node.kind) {
    case Absent: return {};
    case Number: return {read_number(node.text)};
    case String: return {node.text};
    case Tuple: return {spread(node.items)};
    case Name:
    case Attribute: return attribute(node);
    case Call: return call(node);
    case Subscript: return subscript(node);
    case Operator: return operation(node);
    case Conditional: return choice(node.items[0], node.items[1], node.items[2]);
    case Dict: {
      Annotations entries;
      for (size_t i = 0; i < node.items.size(); i += 2) {
        entries[evaluate(node.items[i]).text()] = annotation(evaluate(node.items[i + 1]));
      }
      return {entries};
    }
    default: fail("expected a single value");
  }
}

ScriptValue Evaluator::evaluate_if(const Expr& condition, const SyntaxNode& node) {
  const Expr outer = std::exchange(wanted_, select(wanted_, condition, false));
  ScriptValue value = evaluate(node);
  wanted_ = outer;
  return value;
}

ScriptValue Evaluator::choice(const SyntaxNode& test, const SyntaxNode& first,
                              const SyntaxNode& second) {
  const Typed condition = number(test);
  const Expr holds = as_condition(condition);
  if (holds.as_int()) return evaluate(is_true(holds) ? first : second);
  const Typed chosen = evaluate_if(holds, first).number();
  return {choose(condition, chosen, evaluate_if(~holds, second).number())};
}

void Evaluator::enter_scope() { scopes_.push_back({{}, scopes_.back().symbol_values}); }

void Evaluator::bind(const std::string& name, ScriptValue value) {
  scopes_.back().names[name] = std::move(value);
}

const ScriptValue* Evaluator::find(const std::string& name, size_t outermost) const {
  for (size_t i = scopes_.size(); i-- > outermost; i = scopes_[i].visible.value_or(i)) {
    const auto found = scopes_[i].names.find(name);
    if (found != scopes_[i].names.end()) return &found->second;
  }
  return nullptr;
}

const ScriptValue* Evaluator::local(const std::string& name) const {
  size_t own = scopes_.size() - 1;
  while (own > 1 && !scopes_[own].visible) --own;
  return find(name, std::max<size_t>(own, 1));
}

bool Evaluator::is_defined(const std::string& name) const {
  return lookup({SyntaxNode::Kind::Name, 0, name}).has_value();
}

bool Evaluator::is_in_innermost_scope(const std::string& name) const {
  return scopes_.back().names.contains(name);
}

/// The value of a name, or of a dotted name that Python or the script module defines as a whole.
std::optional<ScriptValue> Evaluator::lookup(const SyntaxNode& node) const {
  static const std::map<std::string_view, ScriptValue> python = {
      {"None", {}},
      {"True", {typed(true)}},
      {"False", {typed(false)}},
      {"math.pi", {bare_number(std::numbers::pi)}},
      {"math.e", {bare_number(std::numbers::e)}},
      {"math.inf", {bare_number(double{INFINITY})}}};
  const std::string name = dotted_name(node);
  const ScriptValue* root = find(name.substr(0, name.find('.')));
  if (root != nullptr && root->as<Unknown>() == nullptr) {
    return node.kind == SyntaxNode::Kind::Name ? std::optional(*root) : std::nullopt;
  }
  if (const auto found = captured_.find(name); found != captured_.end()) {
    return from_python(found->second, node.at);
  }
  if (const auto found = python.find(name); found != python.end()) return found->second;
  if (auto canonical = canonical_name(name, prefix_)) return ScriptValue{Builtin{*canonical}};
  return root != nullptr ? std::optional(*root) : std::nullopt;
}

ScriptValue Evaluator::attribute(const SyntaxNode& node) {
  if (std::optional<ScriptValue> value = lookup(node)) {
    if (const auto* variable = value->as<Mutable>()) return {typed(variable->cell[{0}])};
    if (auto* number = std::get_if<Typed>(&value->form)) {
      number->expr = substitute(number->expr, scopes_.back().symbol_values);
    }
    return *value;
  }
  if (node.kind == SyntaxNode::Kind::Name) fail("'{}' is not defined here", node.text);
  const ScriptValue owner = evaluate(node.items[0]);
  if (node.text == "dtype" && owner.as<Typed>() != nullptr) return {owner.number().declared.name()};
  const View& view = owner.view();
  const auto size = [&](const Expr& e) { return size_value(e, node.at); };
  if (node.text == "shape") return {map(view.shape, size)};
  if (node.text == "strides") return {map(view.strides, size)};
  if (node.text == "elem_offset") return size(view.offset);
  if (node.text == "dtype") return {view.buffer->type.name()};
  if (node.text == "data") return {Pointer{view}};
  fail("expected shape, strides, elem_offset, dtype or data, but found '{}'", node.text);
}

ScriptValues Evaluator::spread(std::span<const SyntaxNode> nodes) {
  ScriptValues values;
  for (const SyntaxNode& node : nodes) {
    if (node.kind == SyntaxNode::Kind::Starred) {
      values = concat(std::move(values), evaluate(node.items[0]).items());
    } else if (node.kind != SyntaxNode::Kind::Keyword) {
      values.push_back(evaluate(node));
    }
    if (values.size() > kMaxItems) fail_at(node.at, "this expression is too large");
  }
  return values;
}

CallArguments Evaluator::arguments(const SyntaxNode& call) {
  if (call.kind == SyntaxNode::Kind::Subscript) {
    // Python cannot tell `T.Buffer[(2, 3)]` from `T.Buffer[2, 3]`.
    const ScriptValue inside = evaluate(call.items[1]);
    const ScriptValues items = inside.items();
    const bool is_shape = items.empty() || items.back().as<Typed>() != nullptr;
    return {call.at, is_shape ? ScriptValues{inside} : items};
  }
  CallArguments args{call.at, spread(std::span(call.items).subspan(1))};
  for (const SyntaxNode& item : call.items) {
    if (item.kind != SyntaxNode::Kind::Keyword) continue;
    if (!args.keywords.emplace(item.text, evaluate(item.items[0])).second) {
      fail_at(item.at, "argument '{}' is given twice", item.text);
    }
  }
  return args;
}

CallArguments Evaluator::index_arguments(const SyntaxNode& call) {
  const Setting index(in_index_, true);
  const Setting conversion(in_conversion_, false);
  return arguments(call);
}

std::string Evaluator::callee(const SyntaxNode& node) const {
  if (node.kind != SyntaxNode::Kind::Call && node.kind != SyntaxNode::Kind::Subscript) return "";
  const std::optional<ScriptValue> value = lookup(node.items[0]);
  return value && value->as<Builtin>() != nullptr ? value->as<Builtin>()->name : "";
}

Expr Evaluator::element(const ScriptValue& source, const ScriptValue& indices) const {
  if (const auto* pointer = source.as<Pointer>()) {
    const Buffer& buffer = pointer->view.buffer;
    if (pointer->view.repacked) fail_at(source.at, "expected the data of a dense buffer");
    return buffer[unflatten_index(indices.index(), buffer->shape)];
  }
  const View& view = source.view();
  return view.buffer[view.locate(map(indices.items(), std::mem_fn(&ScriptValue::index)))];
}

ScriptValue Evaluator::subscript(const SyntaxNode& node) {
  const ScriptValue source = evaluate(node.items[0]);
  const SyntaxNode& inside = node.items[1];
  if (const auto* items = source.as<ScriptValues>()) return pick(*items, evaluate(inside));
  const auto parts =
      inside.kind == SyntaxNode::Kind::Tuple ? std::span(inside.items) : std::span(&inside, 1);
  if (std::ranges::find(parts, SyntaxNode::Kind::Slice, &SyntaxNode::kind) == parts.end()) {
    const Expr load = element(source, evaluate_indices(inside));
    read_.push_back(load->buffer);
    return {typed(load)};
  }
  Region region{source.view(), {}};
  const Exprs& shape = region.view.shape;
  if (parts.size() != shape.size()) {
    fail("expected {} indices for '{}', but found {}", shape.size(), region.view.name,
         parts.size());
  }
  const auto bound = [&](const SyntaxNode& part, const Expr& otherwise) {
    return part ? evaluate_indices(part).index() : otherwise;
  };
  for (size_t i = 0; i < parts.size(); ++i) {
    const SyntaxNode& part = parts[i];
    region.ranges.push_back(
        part.kind == SyntaxNode::Kind::Slice
            ? range_between(bound(part.items[0], 0), bound(part.items[1], shape[i]))
            : Range{bound(part, 0), 1});
  }
  return {region};
}

ScriptValue Evaluator::operation(const SyntaxNode& node) {
  ScriptValues operands = {evaluate(node.items[0])};
  if (node.items.size() > 1) {
    const bool is_lazy = node.text == "and" || node.text == "or";
    const Expr first = is_lazy ? as_condition(operands[0].number()) : Expr(true);
    operands.push_back(evaluate_if(node.text == "or" ? ~first : first, node.items[1]));
  }
  const ScriptValue& left = operands.front();
  if (operands.size() == 2 && left.form.index() == operands[1].form.index()) {
    if (left.as<ScriptValues>() != nullptr && node.text == "+") {
      return {concat(left.items(), operands[1].items())};
    }
    if (left.as<std::string>() != nullptr && (node.text == "==" || node.text == "!=")) {
      return {typed((left.text() == operands[1].text()) == (node.text == "=="))};
    }
  }
  std::vector<Typed> numbers = map(operands, std::mem_fn(&ScriptValue::number));
  if (node.text == "/" && in_conversion_ && !common_type(numbers).is_float() &&
      !std::ranges::all_of(numbers, &Typed::bare))
    numbers[0] = typed(convert(kFloat64, numbers[0]));
  if (node.text == "/" && !common_type(numbers).is_float() && !in_index_ &&
      !std::ranges::all_of(numbers, &Typed::bare)) {
    fail("'/' on integers is ambiguous; expected '//', T.truncdiv or a cast to a float");
  }
  return {apply_operator(node.text, numbers)};
}

ScriptValue Evaluator::inline_call(const Helper& helper, const SyntaxNode& node) {
  const std::vector<Buffer> earlier = read_;
  const CallArguments given = arguments(node);
  const Setting index(in_index_, false);
  const Setting conversion(in_conversion_, false);
  const Expr condition = std::exchange(wanted_, true);
  const size_t stores = stored_.size();
  ScriptValue result = call_helper(helper, given, condition);
  wanted_ = condition;
  for (const Buffer& buffer : slice(stored_, stores)) {
    if (contains(earlier, buffer)) {
      fail("this call changes '{}', which its statement has read; expected it on a line of its own",
           buffer->name);
    }
  }
  read_ = concat(read_, earlier);
  return result;
}

ScriptValue Evaluator::call(const SyntaxNode& node) {
  const SyntaxNode& function = node.items[0];
  if (const std::optional<Helper> helper = helper_named(function))
    return inline_call(*helper, node);
  const std::string name = callee(node);
  if (name == "if_then_else" && node.items.size() >= 4 && calls_helper(node))
    return choice(node.items[1], node.items[2], node.items[3]);
  // `int(a / b)` is the same in integers, and then stays an index.
  const bool converts = contains<std::string>({"int", "float", "round"}, dotted_name(function)) &&
                        !(in_index_ && name == "int32" && node.items.back().text == "/" &&
                          node.items.back().height == 2);
  const Setting conversion(in_conversion_, in_conversion_ || converts);
  if (!name.empty()) return builtin_call(name, node);
  if (function.kind == SyntaxNode::Kind::Attribute && function.text == "astype") {
    return {converted(arguments(node).match({"dtype"}, 1)[0].dtype(), evaluate(function.items[0]))};
  }
  evaluate(function).expected("a helper, or a function of the script module");
}

ScriptValue Evaluator::builtin_call(const std::string& name, const SyntaxNode& node) {
  if (is_intrinsic(name)) {
    CallArguments args = arguments(node);
    args.keywords.erase("dtype");
    if (!args.keywords.empty()) fail("expected operands without keywords");
    return {call_intrinsic(name, map(args.positional, std::mem_fn(&ScriptValue::number)))};
  }
  const auto match = [&](const std::vector<std::string_view>& names) {
    return arguments(node).match(names, names.size());
  };
  if (const std::optional<DType> type = parse_dtype(name)) {
    return {converted(*type, match({"value"})[0])};
  }
  if (name == "Cast" || name == "cast") {
    const ScriptValues args =
        name == "Cast" ? match({"dtype", "value"}) : match({"value", "dtype"});
    return {converted(args[name == "Cast" ? 0 : 1].dtype(), args[name == "Cast" ? 1 : 0])};
  }
  if (name == "reinterpret") {
    const CallArguments given = arguments(node);
    const bool value_first = given.keywords.contains("dtype");
    const ScriptValues args =
        value_first ? given.match({"value", "dtype"}, 2) : given.match({"dtype", "value"}, 2);
    const Typed& value = args[value_first ? 0 : 1].number();
    const DType type = args[value_first ? 1 : 0].dtype();
    const bool is_held_so = value.expr.type() == kIndex && type.bits == kIndex.bits;
    return {typed(reinterpret(type, is_held_so ? value.expr : cast(value.declared, value.expr)))};
  }
  if (name == "min_value" || name == "max_value") {
    return {extreme(match({"dtype"})[0].dtype(), name == "max_value")};
  }
  if (name == "infinity") return {converted(match({"dtype"})[0].dtype(), {"inf", node.at})};
  if (name == "float") {
    const ScriptValue given = match({"value"})[0];
    const Expr value = converted(kFloat64, given).expr;
    if (value.op() == Op::Const) return {bare_number(value)};
    return given.number().declared.is_float() ? given : ScriptValue{converted(kFloat32, given)};
  }
  if (name == "whole") {
    const Typed value = match({"number"})[0].number();
    if (!value.declared.is_float()) return {value};
    return {typed(convert(kInt32, call_intrinsic("round", {value})))};
  }
  if (name == "len") {
    const ScriptValue tuple = match({"tuple"})[0];
    if (const auto* array = tuple.as<View>(); array != nullptr && !array->shape.empty())
      return size_value(array->shape[0], node.at);
    if (tuple.as<ScriptValues>() == nullptr) tuple.expected("a tuple or an array");
    return {bare_number(tuple.items().size())};
  }
  if (name == "meta_var") return match({"value"})[0];
  if (name == "load") {
    const ScriptValues args = match({"dtype", "data", "index"});
    const Expr load = element(args[1], args[2]);
    if (load.type() != args[0].dtype()) fail_at(args[0].at, "expected {}", load.type().name());
    return {typed(load)};
  }
  fail("'{}' is not supported here; expected arithmetic, a cast or a math function",
       dotted_name(node.items[0]));
}

}  // namespace tw::script

#include "ir/traverse.h"
#include "script/translator.h"

namespace tw::script {
namespace {

/// A loop, and what the script's variable stands for in it.
struct Header {
  For loop;
  Typed counter;
};

std::string thread_tag(const ScriptValue& value) {
  const std::string& tag = value.text();
  for (const std::string level : {"blockIdx", "threadIdx", "vthread"}) {
    if (contains<std::string>({"vthread", level + ".x", level + ".y", level + ".z"}, tag))
      return tag;
  }
  fail_at(value.at, "expected blockIdx, threadIdx or vthread with .x, .y or .z, but found '{}'",
          tag);
}

/// Takes the arguments of Python's `range`.
Header count(const std::string& name, const ScriptValue& start, const ScriptValue& stop,
             const ScriptValue& step) {
  const ScriptValue zero{bare_number(0), start.at};
  const ScriptValue& begin = stop && start ? start : zero;
  const ScriptValue& end = stop ? stop : start;
  const Var var = make_index_var(name);
  const Range range = range_between(begin.index(), end.index());
  const DType declared = common_type({begin.number(), end.number()}).bits > 32 ? kInt64 : kInt32;
  const Expr stride = step ? step.index() : 1;
  if (stride.as_int() == 1) return {{var, range}, {var, declared}};
  if (stride.as_int() == 0 || stride.as_int() == INT64_MIN)
    fail_at(step.at, "expected a step other than 0");
  const Expr trips =
      select(lt(0, stride), ceil_div(range.extent, stride), ceil_div(-range.extent, -stride));
  return {{var, {0, trips}}, {range.min + var * stride, declared}};
}

/// The same turns, from the last to the first.
Header backwards(Header header) {
  const Range range = header.loop.range;
  const Var& var = header.loop.var;
  header.loop.range.min = 0;
  header.counter.expr =
      substitute(header.counter.expr, {{var, range.min + range.extent - 1 - var}});
  return header;
}

Header thread_loop(const std::string& name, const CallArguments& arguments) {
  ScriptValues args = arguments.match({"start", "stop", "thread", "annotations"}, 1);
  if (!args[2]) std::swap(args[1], args[2]);
  const std::string tag = thread_tag(args[2]);
  Header header = count(name, args[0], args[1], {});
  header.loop.kind = LoopKind::ThreadBound;
  header.loop.thread = tag;
  header.loop.annotations = args[3].annotations();
  return header;
}

}  // namespace

std::optional<Mutable> Translator::lasting_counter(const Statement& syntax, const std::string& name,
                                                   Suite rest) {
  if (!jumps_out(syntax.body, Statement::Kind::Break)) return std::nullopt;
  if (const ScriptValue* known = eval_.local(name);
      known != nullptr && known->as<Mutable>() != nullptr)
    return *known->as<Mutable>();
  if (!reads_first(rest, name)) return std::nullopt;
  if (eval_.local(name) != nullptr && !eval_.is_in_innermost_scope(name))
    fail("'{}' is used after this loop, but is a counter further out too; expected a new name",
         name);
  Mutable last = make_mutable(name, {syntax.at, name}, bare_number(0));
  eval_.bind(name, {last});
  return last;
}

void Translator::loop(const Statement& syntax, Suite rest) {
  static const std::map<std::string_view, LoopKind> kinds = {{"range", LoopKind::Serial},
                                                             {"parallel", LoopKind::Parallel},
                                                             {"vectorized", LoopKind::Vectorized},
                                                             {"unroll", LoopKind::Unrolled}};
  const bool is_reversed =
      eval_.callee(syntax.value) == "reversed" && syntax.value.items.size() == 2;
  const SyntaxNode& turns = is_reversed ? syntax.value.items[1] : syntax.value;
  const std::string function = eval_.callee(turns);
  if (!kinds.contains(function) && function != "grid" && function != "thread_binding") {
    fail_at(turns.at,
            "expected range, T.serial, T.grid, T.parallel, T.vectorized, T.unroll or "
            "T.thread_binding");
  }
  CallArguments arguments = eval_.index_arguments(turns);
  // A counter that is a formula of the bounds must not see later stores.
  if (function != "grid" && (is_reversed || arguments.positional.size() > 2))
    arguments.positional = frozen({arguments.positional}).items();
  const std::vector<std::string> vars =
      names(syntax.target, function == "grid" ? arguments.positional.size() : 1);
  std::vector<Header> headers;
  if (function == "grid") {
    if (!arguments.keywords.empty()) fail_at(arguments.at, "expected extents without keywords");
    for (size_t i = 0; i < vars.size(); ++i) {
      headers.push_back(count(vars[i], arguments.positional[i], {}, {}));
    }
  } else if (function == "thread_binding") {
    headers = {thread_loop(vars[0], arguments)};
  } else {
    const ScriptValues args = arguments.match({"start", "stop", "step", "annotations"}, 0);
    headers = {count(vars[0], args[0], args[1], args[2])};
    headers[0].loop.kind = kinds.at(function);
    headers[0].loop.annotations = args[3].annotations();
  }
  if (is_reversed && function != "range") fail_at(turns.at, "expected a range in 'reversed'");
  if (is_reversed) headers = map(headers, backwards);
  const auto lasting =
      map(vars, [&](const std::string& name) { return lasting_counter(syntax, name, rest); });
  const Expr goes_on = open_loop(syntax.body);
  if (!is_true(goes_on) && !headers.empty() && headers[0].loop.kind != LoopKind::Serial)
    fail("only a serial loop can be left early; expected range or T.grid");
  Stmt nest = loop_body(syntax.body, [&] {
    deepen(headers.size());
    for (const Header& header : headers) {
      loops_.push_back(header.loop);
      eval_.bind(header.loop.var->name, {header.counter});
    }
    for (size_t i = 0; i < headers.size(); ++i) {
      if (lasting[i]) assign_local(*lasting[i], headers[i].counter);
    }
  });
  for (size_t i = headers.size(); i-- > 0;) {
    headers[i].loop.body = make_stmt(If{goes_on, nest});
    nest = make_stmt(headers[i].loop);
  }
  emit(nest);
}

void Translator::launch_thread(const SyntaxNode& target, const SyntaxNode& call) {
  const ScriptValues args = eval_.arguments(call).match({"thread", "extent"}, 2);
  const auto* thread = args[0].as<Thread>();
  const std::string name = names(thread != nullptr ? call.items[1] : target, 1)[0];
  const ScriptValue tag = thread != nullptr ? ScriptValue{thread->tag, args[0].at} : args[0];
  const Header header = thread_loop(name, {call.at, {args[1], tag}});
  deepen(1);
  loops_.push_back(header.loop);
  frame_->segments.push_back({header.loop, {}});
  eval_.bind(name, {header.counter});
}

}  // namespace tw::script

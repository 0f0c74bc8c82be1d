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
  const int64_t stride = step ? step.index().as_int().value_or(0) : 1;
  if (stride == 1) return {{var, range}, {var, declared}};
  if (stride == 0 || stride == INT64_MIN) fail_at(step.at, "expected a constant step other than 0");
  const Expr trips = ceil_div(stride > 0 ? range.extent : -range.extent, Expr(std::abs(stride)));
  return {{var, {0, trips}}, {range.min + var * stride, declared}};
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

void Translator::loop(const Statement& syntax) {
  static const std::map<std::string_view, LoopKind> kinds = {{"range", LoopKind::Serial},
                                                             {"parallel", LoopKind::Parallel},
                                                             {"vectorized", LoopKind::Vectorized},
                                                             {"unroll", LoopKind::Unrolled}};
  const std::string function = eval_.callee(syntax.value);
  if (!kinds.contains(function) && function != "grid" && function != "thread_binding") {
    fail_at(syntax.value.at,
            "expected range, T.serial, T.grid, T.parallel, T.vectorized, T.unroll or "
            "T.thread_binding");
  }
  const CallArguments arguments = eval_.index_arguments(syntax.value);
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
  const Expr goes_on = open_loop(syntax.body);
  if (!is_true(goes_on) && !headers.empty() && headers[0].loop.kind != LoopKind::Serial)
    fail("only a serial loop can be left early; expected range or T.grid");
  Stmt nest = loop_body(syntax.body, [&] {
    deepen(headers.size());
    for (const Header& header : headers) {
      loops_.push_back(header.loop);
      eval_.bind(header.loop.var->name, {header.counter});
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

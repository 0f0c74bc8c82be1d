#include "schedule/trace.h"

#include <cmath>
#include <ranges>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

class TracePrinter {
 public:
  std::string text() const { return text_; }

  void print(const TraceStep& step) {
    const Schedule before(step.before);
    std::vector<std::string> args;
    for (const Operand& operand : step.call.operands) {
      const std::string value =
          std::visit([&](const auto& form) { return spell(form, before); }, operand.value);
      if (!value.empty())
        args.push_back(operand.keyword.empty() ? value : operand.keyword + "=" + value);
    }
    const auto targets = Cases{[](std::monostate) { return std::string(); },
                               [&](const auto& result) { return define(result) + " = "; }};
    text_ += fmt::format("{}sch.{}({})\n", std::visit(targets, step.call.result), step.call.method,
                         join(args));
  }

 private:
  static int64_t id_of(const Var& var) { return var->scalar().integer(); }

  std::string define(int64_t id, char prefix) {
    return names_[id] = fmt::format("{}{}", prefix, count_++);
  }
  std::string define(const BlockRef& block) { return define(block.id, 'b'); }
  std::string define(const LoopRef& loop) { return define(id_of(loop.var), 'l'); }

  std::string define(const Loops& loops) {
    const std::string names = join(map(loops, [&](const LoopRef& loop) { return define(loop); }));
    return loops.size() == 1 ? "(" + names + ",)" : names;
  }

  static std::string spell(const std::string& source, const Schedule& /*sch*/) { return source; }

  std::string spell(const BlockRef& block, const Schedule& sch) {
    if (names_.contains(block.id)) return names_[block.id];
    const Blocks all = sch.get_blocks();
    const std::string name = sch.get(block).name;
    const auto is_namesake = [&](const BlockRef& other) { return sch.get(other).name == name; };
    const std::string query =
        std::ranges::count_if(all, is_namesake) == 1
            ? fmt::format("get_block({})", std::get<std::string>(literal(name).value))
            : fmt::format("get_blocks()[{}]", index_of(all, block));
    text_ += fmt::format("{} = sch.{}\n", define(block), query);
    return names_[block.id];
  }

  std::string spell(const LoopRef& loop, const Schedule& sch) {
    if (names_.contains(id_of(loop.var))) return names_[id_of(loop.var)];
    const Blocks inside = sch.get_child_blocks(loop);
    if (inside.empty()) return spell_inner(loop, sch);
    const std::string block = spell(inside.back(), sch);
    text_ += fmt::format("{} = sch.get_loops({})\n", define(sch.get_loops(inside.back())), block);
    return names_[id_of(loop.var)];
  }

  std::string spell_inner(const LoopRef& loop, const Schedule& sch) {
    for (const BlockRef& holder : sch.get_blocks()) {
      const Loops loops = sch.get_inner_loops(holder);
      if (!contains(loops, loop)) continue;
      const std::string block = spell(holder, sch);
      text_ += fmt::format("{} = sch.get_inner_loops({})[{}]\n", define(loop), block,
                           index_of(loops, loop));
      return names_[id_of(loop.var)];
    }
    fail("the trace cannot name loop '{}', which has no block inside or around it", loop.var->name);
  }

  std::string spell(const Blocks& blocks, const Schedule& sch) {
    const auto each = [&](const BlockRef& block) { return spell(block, sch); };
    return blocks.empty() ? "" : "[" + join(map(blocks, each)) + "]";
  }

  std::string spell(const Loops& loops, const Schedule& sch) {
    return join(map(loops, [&](const LoopRef& loop) { return spell(loop, sch); }));
  }

  std::string spell(const Exprs& exprs, const Schedule& sch, VarMap spelled = {}) {
    const auto each = [&](const Expr& e) -> std::string {
      if (!e) return "None";
      for (const Var& var : vars_in(e)) {
        if (!spelled.contains(var)) spelled[var] = make_index_var(spell_variable(var, sch));
      }
      return to_script(substitute(e, spelled));
    };
    return "[" + join(map(exprs, each)) + "]";
  }

  std::string spell(const Lambda& lambda, const Schedule& sch) {
    size_t count = 0;
    const Exprs params =
        map(lambda.params, [&](const Var&) { return make_index_var(fmt::format("i{}", count++)); });
    const std::string results = spell(lambda.results, sch, zip_vars(lambda.params, params));
    return fmt::format("lambda{}{}: {}", params.empty() ? "" : " ",
                       join(map(params, [](const Var& var) { return var->name; })), results);
  }

  std::string spell_variable(const Var& var, const Schedule& sch) {
    if (!contains(symbols(sch.func()), var)) return spell(LoopRef{var}, sch);
    if (!names_.contains(id_of(var))) {
      text_ += fmt::format("{} = sch.get_symbol({})\n", define(id_of(var), 'v'),
                           std::get<std::string>(literal(var->name).value));
    }
    return names_[id_of(var)];
  }

  std::map<int64_t, std::string> names_;
  int count_ = 0;
  std::string text_;
};

}  // namespace

Operand literal(const std::string& text) {
  std::string source = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') source += '\\';
    const auto code = static_cast<unsigned char>(c);
    source += code < ' ' ? fmt::format("\\x{:02x}", code) : std::string(1, c);
  }
  return {source + '"'};
}

Operand flag(const std::string& keyword, bool value, bool by_default) {
  if (value == by_default) return {};
  return {value ? "True" : "False", keyword};
}

Operand handle(const BlockOrLoop& target) {
  return std::visit([](const auto& form) { return Operand{form}; }, target);
}

std::string python_number(const Scalar& value) {
  if (!value.type.is_float()) return std::to_string(value.integer());
  const double real = value.real();
  return std::isfinite(real) ? fmt::format("{:#}", real) : fmt::format("float(\"{}\")", real);
}

void Schedule::commit(Function next, PrimitiveCall call) {
  last_step_ = std::make_shared<const TraceStep>(TraceStep{last_step_, func_, std::move(call)});
  func_ = std::move(next);
}

void Schedule::commit(const Stmt& target, const Stmt& replacement, PrimitiveCall call) {
  commit(func_.with_body(replace(func_.body, target, replacement)), std::move(call));
}

std::string Schedule::trace() const {
  std::vector<const TraceStep*> steps;
  for (const TraceStep* step = last_step_.get(); step != nullptr; step = step->previous.get()) {
    steps.push_back(step);
  }
  TracePrinter printer;
  for (const TraceStep* step : std::views::reverse(steps)) printer.print(*step);
  return printer.text();
}

}  // namespace tw

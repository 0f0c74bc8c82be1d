#include "ir/printer.h"

#include <cmath>
#include <cstdlib>
#include <set>
#include <utility>

#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

/// Python's operator precedence, loosest first.
enum class Level : std::uint8_t { Lowest, Or, And, Not, Compare, Sum, Product, Unary, Atom };

struct Infix {
  std::string_view symbol;
  Level level;
};

std::optional<Infix> infix(const Expr& e) {
  static const std::map<Op, Infix> table = {
      {Op::Add, {"+", Level::Sum}},           {Op::Sub, {"-", Level::Sum}},
      {Op::Mul, {"*", Level::Product}},       {Op::Div, {"/", Level::Product}},
      {Op::FloorDiv, {"//", Level::Product}}, {Op::FloorMod, {"%", Level::Product}},
      {Op::Eq, {"==", Level::Compare}},       {Op::Ne, {"!=", Level::Compare}},
      {Op::Lt, {"<", Level::Compare}},        {Op::Le, {"<=", Level::Compare}},
      {Op::And, {"and", Level::And}},         {Op::Or, {"or", Level::Or}},
  };
  const auto found = table.find(e.op());
  // The words would skip a load that the operation makes.
  const bool bitwise = (e.op() == Op::And || e.op() == Op::Or) &&
                       (!e.type().is_bool() || may_guard_loads(e.arg(0), e.arg(1)));
  return found == table.end() || bitwise ? std::nullopt : std::optional(found->second);
}

Level tighter(Level level) { return static_cast<Level>(static_cast<int>(level) + 1); }

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\n' ? "\\n" : c == '\r' ? "\\r" : std::string(1, c);
  }
  return quoted + '"';
}

std::string tuple(const std::vector<std::string>& items) {
  return fmt::format("({}{})", join(items), items.size() == 1 ? "," : "");
}

std::string dictionary(const Annotations& annotations) {
  const auto entry = [](const auto& pair) {
    const auto* text = std::get_if<std::string>(&pair.second);
    return fmt::format("{}: {}", quote(pair.first),
                       text ? quote(*text) : std::to_string(std::get<int64_t>(pair.second)));
  };
  return fmt::format("{{{}}}", join(map(annotations, entry)));
}

/// Python reads digits as a float64, and rounding twice can change the shortest ones' meaning.
std::string short_digits(float value) {
  const std::string digits = fmt::format("{}", value);
  const bool survives = static_cast<float>(std::strtod(digits.c_str(), nullptr)) == value;
  return survives ? digits : fmt::format("{}", double{value});
}

std::string constant(const Scalar& value) {
  if (value.type.is_bool()) return value.bits != 0 ? "True" : "False";
  std::string digits =
      value.type.is_signed() ? std::to_string(value.integer()) : std::to_string(value.bits);
  if (value.type.is_float()) {
    const double real = value.real();
    if (std::isnan(real) &&
        Scalar::of(value.type, std::copysign(double{NAN}, real)).bits != value.bits) {
      return fmt::format("T.reinterpret({}, T.uint{}({:#x}))", quote(value.type.name()),
                         value.type.bits, value.bits);
    }
    digits =
        value.type.bits == 64 ? fmt::format("{}", real) : short_digits(static_cast<float>(real));
    if (!std::isfinite(real)) {
      digits = quote(digits);
    } else if (digits.find_first_of(".e") == std::string::npos) {
      digits += ".0";
    }
  }
  return fmt::format("T.{}({})", value.type.name(), digits);
}

/// Turns names into Python identifiers that differ from all others in scope.
class Names {
 public:
  const std::string& of(int64_t id, const std::string& wanted) {
    auto [entry, is_new] = given_.try_emplace(id);
    if (!is_new) return entry->second;
    const std::string base = identifier(wanted);
    entry->second = base;
    for (int n = 1; !taken_.insert(entry->second).second; ++n) {
      entry->second = fmt::format("{}_{}", base, n);
    }
    return entry->second;
  }

  void release(int64_t id) {
    taken_.erase(given_[id]);
    given_.erase(id);
  }

  static std::string identifier(std::string name) {
    const auto is_foreign = [](unsigned char c) { return std::isalnum(c) == 0; };
    std::ranges::replace_if(name, is_foreign, '_');
    const bool bad_start = name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0;
    return bad_start ? "_" + name : name;
  }

 private:
  std::map<int64_t, std::string> given_;
  std::set<std::string> taken_ = {
      "T",      "range",  "False",   "None",     "True",     "and",    "as",   "assert",
      "async",  "await",  "break",   "class",    "continue", "def",    "del",  "elif",
      "else",   "except", "finally", "for",      "from",     "global", "if",   "import",
      "in",     "is",     "lambda",  "nonlocal", "not",      "or",     "pass", "raise",
      "return", "try",    "while",   "with",     "yield"};
};

class Printer {
 public:
  explicit Printer(Stmt marked = {}) : marked_(std::move(marked)) {}

  std::string text() const { return text_; }

  /// An expression where an index is expected, so that its constants need no type.
  std::string index(const Expr& e) {
    return e.type() == kIndex && e.op() == Op::Const ? std::to_string(e->scalar().integer())
                                                     : expr(e);
  }

  std::vector<std::string> indices(const Exprs& exprs) {
    return map(exprs, [&](const Expr& e) { return index(e); });
  }

  std::string expr(const Expr& e, Level context = Level::Lowest) {
    const auto bracket = [&](Level level, const std::string& text) {
      return level < context ? "(" + text + ")" : text;
    };
    if (const std::optional<Infix> form = infix(e)) {
      const bool chains = form->level == Level::Compare;
      const std::string left = operand(e, 0, chains ? Level::Sum : form->level);
      const std::string right = operand(e, 1, tighter(form->level));
      return bracket(form->level, fmt::format("{} {} {}", left, form->symbol, right));
    }
    if (e.op() == Op::Neg) return bracket(Level::Unary, "-" + expr(e.arg(0), Level::Atom));
    if (e.op() == Op::Not && e.type().is_bool()) {
      return bracket(Level::Not, "not " + expr(e.arg(0), Level::Not));
    }
    if (e.op() == Op::Const) return constant(e->scalar());
    if (e.op() == Op::Var) return name(e);
    if (e.op() == Op::Load) return element(e->buffer, e->args);
    return call(e);
  }

  void stmt(const Stmt& node) {
    std::visit([&](const auto& form) { print(form, node == marked_); }, node->form);
  }

  void function(const Function& func) {
    std::vector<std::string> params;
    std::vector<std::string> prelude;
    for (const Var& var : symbols(func)) {
      if (contains(func.params, Param(var))) continue;
      prelude.push_back(fmt::format("{} = T.{}()", name(var), var.type().name()));
    }
    for (const Param& param : func.params) {
      if (const auto* var = std::get_if<Var>(&param)) {
        params.push_back(fmt::format("{}: T.{}", name(*var), var->type().name()));
        continue;
      }
      const auto& buffer = std::get<Buffer>(param);
      const std::string own = name(buffer);
      if (buffer.size()->newest_var == 0 && buffer.size().as_int() != 0) {
        params.push_back(fmt::format("{}: T.Buffer({})", own, layout(buffer)));
        continue;
      }
      const std::string handle = names_.of(-buffer->id, own + "_handle");
      params.push_back(handle + ": T.handle");
      prelude.push_back(fmt::format("{} = T.match_buffer({}, {})", own, handle, layout(buffer)));
    }
    line("@T.prim_func");
    line(fmt::format("def {}({}):", Names().of(0, func.name), join(params)));
    ++depth_;
    for (const std::string& text : prelude) line(text);
    // The parser removes one outermost block of this name.
    const Seq top = as_seq(func.body);
    const Block* only = top.stmts.size() == 1 ? top.stmts[0].as<Block>() : nullptr;
    const bool has_root = only != nullptr && only->name == "root";
    stmt(has_root ? make_stmt(Block{.name = "root", .body = func.body}) : func.body);
    --depth_;
  }

 private:
  std::string name(const Var& var) { return names_.of(var->scalar().integer(), var->name); }
  std::string name(const Buffer& buffer) { return names_.of(buffer->id, buffer->name); }
  void release(const Var& var) { names_.release(var->scalar().integer()); }

  /// A bare integer takes the type of an index beside it.
  std::string operand(const Expr& e, size_t position, Level context) {
    const Expr& arg = e.arg(position);
    const Expr& other = e.arg(position + 1 == e->args.size() ? position - 1 : position + 1);
    const bool bare = arg.op() == Op::Const && other.op() != Op::Const && other.type() == kIndex;
    // The parser takes a division by a bare zero for a mistake.
    const bool divides = e.op() >= Op::FloorDiv && e.op() <= Op::TruncMod;
    return bare && !(divides && arg.as_int() == 0) ? index(arg) : expr(arg, context);
  }

  std::string call(const Expr& e) {
    std::vector<std::string> args;
    if (e.op() == Op::Cast || e.op() == Op::Reinterpret) args.push_back(quote(e.type().name()));
    if (e->buffer) args.push_back(name(e->buffer));
    for (size_t i = 0; i < e->args.size(); ++i) {
      args.push_back(e->args.size() > 1 ? operand(e, i, Level::Lowest) : expr(e.arg(i)));
    }
    if (e.op() == Op::Ramp || e.op() == Op::Broadcast)
      args.push_back(std::to_string(e.type().lanes));
    return fmt::format("T.{}({})", info(e.op()).name, join(args));
  }

  std::string element(const Buffer& buffer, const Exprs& at) {
    const std::string own = name(buffer);
    return fmt::format("{}[{}]", own, at.empty() ? "()" : join(indices(at)));
  }

  std::string layout(const Buffer& buffer) {
    const std::string scope = buffer->scope == "global" ? "" : ", scope=" + quote(buffer->scope);
    return fmt::format("{}, {}{}", tuple(indices(buffer->shape)), quote(buffer->type.name()),
                       scope);
  }

  /// "extent", or "begin, end".
  std::string bounds(const Range& range) {
    if (range.min.as_int() == 0) return index(range.extent);
    Expr end = range.min + range.extent;
    if (range.extent.op() == Op::Sub && range.extent.arg(1) == range.min) {
      // The parser reads the extent off an end that starts with the begin.
      const Expr& plain = range.extent.arg(0);
      if (plain != range.min && (plain.op() != Op::Add || plain.arg(0) != range.min)) end = plain;
    }
    return join(indices({range.min, end}));
  }

  /// In a loop `a + x * y` may be spelled for a fused multiply-add, so a plain sum needs a call.
  std::string stored_value(const Store& store) {
    const Expr& value = store.value;
    if ((!in_reduction_ && !in_loop_) || !value.type().is_float()) return expr(value);
    const Expr accumulator = store.buffer[store.indices];
    if (in_reduction_ && value.op() == Op::Fma && value.arg(2) == accumulator) {
      const Expr term = value.arg(0) * value.arg(1);
      if (term.op() == Op::Mul) return expr(accumulator + term);
    }
    const bool looks_fused = value.op() == Op::Add && contains(value->args, accumulator) &&
                             (value.arg(0).op() == Op::Mul || value.arg(1).op() == Op::Mul);
    return looks_fused ? call(value) : expr(value);
  }

  void line(const std::string& content, bool marked = false) {
    text_.append(depth_ * 4, ' ').append(content).append("\n");
    if (marked) text_.append(depth_ * 4, ' ').append(content.size(), '^').append("\n");
  }

  void indented(const Stmt& body) {
    ++depth_;
    stmt(body);
    --depth_;
  }

  void print(const Seq& seq, bool /*marked*/) {
    for (const Buffer& buffer : seq.buffers) {
      line(fmt::format("{} = T.alloc_buffer({})", name(buffer), layout(buffer)));
    }
    for (size_t i = 0; i < seq.stmts.size(); ++i) {
      const Let* let = seq.stmts[i].as<Let>();
      if (let != nullptr && i + 1 < seq.stmts.size()) {
        print_scoped(*let);
      } else {
        stmt(seq.stmts[i]);
      }
    }
    if (seq.stmts.empty()) line("pass");
  }

  void print(const For& loop, bool marked) {
    const bool outer = std::exchange(in_loop_, true);
    if (const If* exit = loop.range.extent == endless() ? exit_test(loop) : nullptr) {
      line(fmt::format("while {}:", expr(exit->condition)), marked);
      indented(exit->then_case);
    } else {
      print_counted(loop, marked);
    }
    in_loop_ = outer;
  }

  void print_counted(const For& loop, bool marked) {
    const auto is_plain = [](const For& candidate) {
      return candidate.kind == LoopKind::Serial && candidate.range.min.as_int() == 0 &&
             candidate.annotations.empty() && candidate.range.extent != endless();
    };
    std::vector<Var> vars = {loop.var};
    Exprs extents = {loop.range.extent};
    Stmt body = loop.body;
    for (const For* inner = body.as<For>(); !marked && is_plain(loop) && inner != nullptr;
         inner = body.as<For>()) {
      if (body == marked_ || !is_plain(*inner) || uses_any(inner->range.extent, vars)) break;
      vars.push_back(inner->var);
      extents.push_back(inner->range.extent);
      body = inner->body;
    }
    const std::string source =
        vars.size() > 1 ? fmt::format("T.grid({})", join(indices(extents))) : iterator(loop);
    line(fmt::format("for {} in {}:", join(indices(vars)), source), marked);
    indented(body);
    for (const Var& var : vars) release(var);
  }

  std::string iterator(const For& loop) {
    std::string_view function = loop.annotations.empty() ? "range" : "T.serial";
    if (loop.kind == LoopKind::Parallel) function = "T.parallel";
    if (loop.kind == LoopKind::Vectorized) function = "T.vectorized";
    if (loop.kind == LoopKind::Unrolled) function = "T.unroll";
    std::string notes;
    if (loop.kind == LoopKind::ThreadBound) {
      function = "T.thread_binding";
      notes = ", thread=" + quote(loop.thread);
    }
    if (!loop.annotations.empty()) notes += ", annotations=" + dictionary(loop.annotations);
    return fmt::format("{}({}{})", function, bounds(loop.range), notes);
  }

  void print(const Block& block, bool marked) {
    line(fmt::format("with T.block({}):", quote(block.name)), marked);
    ++depth_;
    for (const Axis& axis : block.axes) {
      const std::string domain = bounds(axis.domain);
      const std::string binding = index(axis.binding);
      line(fmt::format("{} = T.axis.{}({}, {})", name(axis.var),
                       axis.kind == AxisKind::Reduce ? "reduce" : "spatial",
                       axis.domain.min.as_int() == 0 ? domain : "(" + domain + ")", binding));
    }
    if (!is_true(block.predicate)) line(fmt::format("T.where({})", expr(block.predicate)));
    if (!block.annotations.empty()) {
      line(fmt::format("T.block_attr({})", dictionary(block.annotations)));
    }
    const bool outer = std::exchange(in_reduction_, false);
    if (block.init) {
      line("with T.init():");
      indented(block.init);
    }
    in_reduction_ = !block.axes_of(AxisKind::Reduce).empty();
    stmt(block.body);
    in_reduction_ = outer;
    --depth_;
    for (const Axis& axis : block.axes) release(axis.var);
  }

  void print(const Store& store, bool /*marked*/) {
    const std::string target = element(store.buffer, store.indices);
    const std::string value = stored_value(store);
    line(store.mask ? fmt::format("T.masked_store({}, {}, {})", target, value, expr(store.mask))
                    : fmt::format("{} = {}", target, value));
  }

  void print(const If& branch, bool /*marked*/) {
    line(fmt::format("if {}:", expr(branch.condition)));
    indented(branch.then_case);
    if (!branch.else_case) return;
    line("else:");
    indented(branch.else_case);
  }

  /// For a local that does not last to the end of its suite, or that the parser would substitute.
  void print_scoped(const Let& let) {
    const std::string value = expr(let.value);
    line(fmt::format("with T.LetStmt({}, T.{}) as {}:", value, let.var.type().name(),
                     name(let.var)));
    indented(let.body);
  }

  void print(const Let& let, bool /*marked*/) {
    const auto is_wide = [](const Var& var) { return var.type() == kIndex; };
    if ((is_wide(let.var) || let.var.type().is_bool()) && loads_in(let.value).empty() &&
        std::ranges::all_of(vars_in(let.value), is_wide)) {
      return print_scoped(let);
    }
    const std::string value = expr(let.value);
    line(fmt::format("{}: T.{} = {}", name(let.var), let.var.type().name(), value));
    stmt(let.body);
  }

  void print(const Prefetch& hint, bool /*marked*/) {
    line(fmt::format("T.prefetch({})", element(hint.buffer, {hint.offset})));
  }

  Stmt marked_;
  Names names_;
  std::string text_;
  size_t depth_ = 0;
  bool in_reduction_ = false;
  bool in_loop_ = false;
};

}  // namespace

std::string to_script(const Function& func, const Stmt& marked) {
  Printer printer(marked);
  printer.function(func);
  return printer.text();
}

std::string to_script(const Stmt& stmt) {
  Printer printer;
  printer.stmt(stmt);
  return printer.text();
}

std::string to_script(const Expr& e) { return Printer().index(e); }

std::string format_shape(const Exprs& shape) { return tuple(Printer().indices(shape)); }

}  // namespace tw

#include "script/syntax.h"

#include <map>
#include <set>
#include <span>

#include "support/algorithm.h"

namespace tw::script {
namespace {

constexpr int kMaxHeight = 400;
constexpr int kMaxRecursion = 200;

/// Python's operator precedence, loosest first.
enum Precedence : std::uint8_t {
  None,
  Or,
  And,
  Not,
  Compare,
  BitOr,
  BitXor,
  BitAnd,
  Shift,
  Sum,
  Product,
  Sign,
  Power
};

Precedence binary_level(const Lexeme& token) {
  static const std::map<std::string_view, Precedence> levels = {
      {"or", Or},      {"and", And},    {"<", Compare},  {"<=", Compare}, {">", Compare},
      {">=", Compare}, {"==", Compare}, {"!=", Compare}, {"|", BitOr},    {"^", BitXor},
      {"&", BitAnd},   {"<<", Shift},   {">>", Shift},   {"+", Sum},      {"-", Sum},
      {"*", Product},  {"/", Product},  {"//", Product}, {"%", Product},  {"**", Power}};
  const auto found = levels.find(token.text);
  return found != levels.end() && token.is(found->first) ? found->second : None;
}

bool is_name(const Lexeme& token) {
  static const std::set<std::string_view> reserved = {
      "and",  "as",       "assert", "async",  "await",  "break", "class",  "continue",
      "def",  "del",      "elif",   "else",   "except", "for",   "from",   "finally",
      "if",   "global",   "import", "in",     "is",     "not",   "lambda", "or",
      "pass", "nonlocal", "raise",  "return", "try",    "while", "with",   "yield"};
  return token.kind == Lexeme::Kind::Name && !reserved.contains(token.text);
}

SyntaxNode make(SyntaxNode::Kind kind, Position at, std::string text,
                std::vector<SyntaxNode> items) {
  SyntaxNode node{kind, at, std::move(text), std::move(items)};
  for (const SyntaxNode& item : node.items) node.height = std::max(node.height, item.height + 1);
  if (node.height > kMaxHeight) fail_at(at, "this expression is nested too deeply");
  return node;
}

/// A list that moves its items in, where braces would copy them.
template <class... Nodes>
std::vector<SyntaxNode> list(Nodes... nodes) {
  std::vector<SyntaxNode> items;
  (items.push_back(std::move(nodes)), ...);
  return items;
}

std::vector<Statement> read_suite(std::span<const Line> lines, int depth);

/// Reads one logical line.
class SyntaxReader {
 public:
  explicit SyntaxReader(const Line& line, int depth = 0) : line_(line), depth_(depth) {}

  FunctionSyntax function() {
    expect("def");
    const SyntaxNode title = name();
    FunctionSyntax result{title.text, title.at};
    if (accept("[")) result.sizes = until("]", [&] { return parameter(); });
    expect("(");
    result.params = until(")", [&] { return parameter(); });
    if (accept("->")) expression();
    result.body = suite();
    return result;
  }

  std::vector<Statement> statements() {
    Statement result{.at = peek().at};
    if (accept("for")) {
      result.kind = Statement::Kind::For;
      result.target = tuple_of([&] { return primary(); });
      expect("in");
      result.value = expression();
    } else if (accept("with")) {
      result.kind = Statement::Kind::With;
      result.value = expression();
      if (accept("as")) result.target = primary();
    } else if (accept("if") || accept("elif")) {
      result.kind = Statement::Kind::If;
      result.value = expression();
    } else if (accept("while")) {
      result.kind = Statement::Kind::While;
      result.value = expression();
    } else if (peek().is("def")) {
      FunctionSyntax helper = function();
      result = {Statement::Kind::Define,
                helper.at,
                {Name, helper.at, helper.name},
                {},
                make(Tuple, helper.at, "", std::move(helper.params)),
                std::move(helper.body)};
    } else {
      return accept("else") ? suite() : simple_statements();
    }
    if (result.kind != Statement::Kind::Define) result.body = suite();
    std::vector<Statement> one;
    one.push_back(std::move(result));
    return one;
  }

  SyntaxNode whole_expression() {
    SyntaxNode node = expression();
    expect_end();
    return node;
  }

 private:
  using enum SyntaxNode::Kind;

  const Lexeme& peek() const { return line_.tokens[next_]; }
  bool at_end() const { return peek().kind == Lexeme::Kind::End; }
  const Lexeme& take() { return line_.tokens[next_++]; }

  bool accept(std::string_view word) {
    if (!peek().is(word)) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    std::string found = fmt::format("'{}'", peek().text);
    if (at_end()) found = "the end of the line";
    if (peek().kind == Lexeme::Kind::String) found = "a string";
    if (peek().kind == Lexeme::Kind::FormatString) found = "an f-string";
    fail_at(peek().at, "expected {}, but found {}", what, found);
  }

  void expect(std::string_view word) {
    if (!accept(word)) expected(fmt::format("'{}'", word));
  }

  void expect_end() const {
    if (!at_end()) expected("the end of the line");
  }

  std::vector<Statement> suite() {
    expect(":");
    if (!at_end()) return simple_statements();
    if (line_.suite.empty()) expected("an indented statement on the next line");
    return read_suite(line_.suite, depth_ + 1);
  }

  std::vector<Statement> simple_statements() {
    std::vector<Statement> result;
    do {
      if (!accept("pass") && !accept("...")) result.push_back(simple_statement());
    } while (accept(";") && !at_end());
    expect_end();
    return result;
  }

  Statement simple_statement() {
    const Position at = peek().at;
    if (peek().is("assert")) expected("an assignment, 'for', 'while', 'if' or 'with'");
    if (accept("break")) return {Statement::Kind::Break, at};
    if (accept("continue")) return {Statement::Kind::Continue, at};
    const auto values = [&] { return tuple_of([&] { return expression(); }); };
    if (accept("return")) {
      return {.kind = Statement::Kind::Return,
              .at = at,
              .value = at_end() || peek().is(";") ? SyntaxNode{} : values()};
    }
    Statement result{.at = at, .value = values()};
    if (at_end() || peek().is(";")) return result;
    result.kind = Statement::Kind::Assign;
    result.target = std::move(result.value);
    const Lexeme& sign = peek();
    if (sign.kind == Lexeme::Kind::Symbol && sign.text.size() > 1 && sign.text.ends_with('=')) {
      take();
      result.value = make(Operator, sign.at, sign.text.substr(0, sign.text.size() - 1),
                          list(result.target, expression()));
      return result;
    }
    if (accept(":")) result.annotation = expression();
    expect("=");
    result.value = values();
    if (!result.annotation && peek().is("=")) chain_targets(result);
    return result;
  }

  /// `a = b = value` gets the target `a, b`, whose text marks it.
  void chain_targets(Statement& first) {
    std::vector<SyntaxNode> targets = list(first.target);
    for (; accept("="); first.value = expression()) targets.push_back(first.value);
    first.target = make(Tuple, first.at, "=", std::move(targets));
  }

  SyntaxNode name() {
    if (!is_name(peek())) expected("a name");
    const Lexeme& token = take();
    return {Name, token.at, token.text};
  }

  SyntaxNode parameter() {
    const SyntaxNode own = name();
    SyntaxNode annotation = accept(":") ? expression() : SyntaxNode{};
    SyntaxNode usual = accept("=") ? expression() : SyntaxNode{};
    return make(Keyword, own.at, own.text, list(std::move(annotation), std::move(usual)));
  }

  template <class F>
  std::vector<SyntaxNode> until(std::string_view closer, const F& item) {
    std::vector<SyntaxNode> items;
    while (!accept(closer)) {
      items.push_back(item());
      if (!peek().is(closer) && !accept(",")) expected(fmt::format("',' or '{}'", closer));
    }
    return items;
  }

  /// One item, or a tuple if there is a comma.
  template <class F>
  SyntaxNode tuple_of(const F& item) {
    const Position at = peek().at;
    SyntaxNode first = item();
    if (!peek().is(",")) return first;
    std::vector<SyntaxNode> items = list(std::move(first));
    while (accept(",") && !at_end() && !peek().is(")") && !peek().is("]") && !peek().is("=") &&
           !peek().is("in")) {
      items.push_back(item());
    }
    return make(SyntaxNode::Kind::Tuple, at, "", std::move(items));
  }

  SyntaxNode expression() {
    const Position at = peek().at;
    if (accept("*")) return make(Starred, at, "", list(operation(BitOr)));
    SyntaxNode value = operation(Or);
    if (!accept("if")) return value;
    SyntaxNode condition = operation(Or);
    expect("else");
    descend();
    SyntaxNode other = expression();
    --recursion_;
    return make(Conditional, at, "",
                list(std::move(condition), std::move(value), std::move(other)));
  }

  void descend() {
    if (++recursion_ > kMaxRecursion) fail_at(peek().at, "this expression is nested too deeply");
  }

  /// Operands joined by operators that bind at least as tightly as `loosest`.
  SyntaxNode operation(int loosest) {
    descend();
    SyntaxNode left = unary(loosest);
    for (Precedence level = binary_level(peek()); level >= loosest; level = binary_level(peek())) {
      if (level == Compare) {
        left = comparisons(std::move(left));
        continue;
      }
      const Lexeme& sign = take();
      SyntaxNode right = operation(level == Power ? Sign : level + 1);
      left = make(Operator, sign.at, sign.text, list(std::move(left), std::move(right)));
    }
    --recursion_;
    return left;
  }

  /// `a < b < c` is `a < b and b < c`.
  SyntaxNode comparisons(SyntaxNode left) {
    SyntaxNode all;
    while (binary_level(peek()) == Compare) {
      const Lexeme& sign = take();
      const size_t start = next_;
      SyntaxNode right = operation(BitOr);
      SyntaxNode middle;
      if (binary_level(peek()) == Compare) {
        // Copies inside copies would grow exponentially.
        if (last_chain_ > start) expected("no chain of comparisons around another");
        last_chain_ = next_;
        middle = right;
      }
      SyntaxNode test = make(Operator, sign.at, sign.text, list(std::move(left), std::move(right)));
      left = std::move(middle);
      if (all) test = make(Operator, sign.at, "and", list(std::move(all), std::move(test)));
      all = std::move(test);
    }
    return all;
  }

  SyntaxNode unary(int loosest) {
    const Lexeme& sign = peek();
    const bool negates = loosest <= Not && accept("not");
    if (!negates && !accept("-") && !accept("+") && !accept("~")) return primary();
    return make(Operator, sign.at, sign.text, list(operation(negates ? Not : Sign)));
  }

  SyntaxNode primary() {
    SyntaxNode node = atom();
    for (const Position at = node.at;;) {
      if (accept(".")) {
        node = make(Attribute, at, name().text, list(std::move(node)));
      } else if (accept("(")) {
        std::vector<SyntaxNode> items = until(")", [&] { return argument(); });
        items.insert(items.begin(), std::move(node));
        node = make(Call, at, "", std::move(items));
      } else if (accept("[")) {
        SyntaxNode index = tuple_of([&] { return slice(); });
        expect("]");
        node = make(Subscript, at, "", list(std::move(node), std::move(index)));
      } else {
        return node;
      }
    }
  }

  SyntaxNode argument() {
    if (!is_name(peek()) || !line_.tokens[next_ + 1].is("=")) return expression();
    const SyntaxNode key = name();
    take();
    return make(Keyword, key.at, key.text, list(expression()));
  }

  SyntaxNode slice() {
    const Position at = peek().at;
    SyntaxNode begin = peek().is(":") ? SyntaxNode{} : expression();
    if (!accept(":")) return begin;
    SyntaxNode end = peek().is(",") || peek().is("]") ? SyntaxNode{} : expression();
    return make(Slice, at, "", list(std::move(begin), std::move(end)));
  }

  SyntaxNode atom() {
    const Position at = peek().at;
    const auto item = [&] { return expression(); };
    if (is_name(peek())) return name();
    if (peek().kind == Lexeme::Kind::Number) return {Number, at, take().text};
    if (peek().kind == Lexeme::Kind::String) {
      SyntaxNode text{String, at};
      while (peek().kind == Lexeme::Kind::String) text.text += take().text;
      return text;
    }
    if (accept("[")) return make(Tuple, at, "", until("]", item));
    if (accept("{")) return dictionary(at);
    if (!accept("(")) expected("an expression");
    SyntaxNode inner = peek().is(")") ? SyntaxNode{Tuple, at} : tuple_of(item);
    expect(")");
    return inner;
  }

  SyntaxNode dictionary(Position at) {
    std::vector<SyntaxNode> items;
    until("}", [&] {
      items.push_back(expression());
      expect(":");
      items.push_back(expression());
      return SyntaxNode{};
    });
    return make(Dict, at, "", std::move(items));
  }

  const Line& line_;
  int depth_;
  size_t next_ = 0;
  size_t last_chain_ = 0;
  int recursion_ = 0;
};

std::vector<Statement> read_suite(std::span<const Line> lines, int depth) {
  std::vector<Statement> result;
  // Where an `elif` or `else` would go.
  std::vector<Statement>* open_else = nullptr;
  int branches = 0;
  for (const Line& line : lines) {
    const Lexeme& first = line.tokens[0];
    if (first.is("import") || first.is("from") || first.is("@")) continue;
    const bool continues = first.is("elif") || first.is("else");
    if (continues && open_else == nullptr) {
      fail_at(first.at, "expected an 'if' before '{}'", first.text);
    }
    branches = continues ? branches + 1 : 0;
    if (depth + branches > kMaxRecursion) fail_at(first.at, "statements are nested too deeply");
    std::vector<Statement>& into = continues ? *open_else : result;
    std::ranges::move(SyntaxReader(line, depth + branches).statements(), std::back_inserter(into));
    open_else = first.is("if") || first.is("elif") ? &into.back().otherwise : nullptr;
  }
  return result;
}

}  // namespace

FunctionSyntax read_function(const Line& line) { return SyntaxReader(line).function(); }
std::vector<Statement> read_statements(const Line& line) { return read_suite({&line, 1}, 0); }

SyntaxNode read_quoted_expression(std::string_view text, Position at) {
  std::vector<Line> lines;
  try {
    lines = split_lines(text);
  } catch (const LocatedError& error) {
    fail_at(at, "{}", error.what());
  }
  if (lines.size() != 1) fail_at(at, "expected a name or an expression inside the quotes");
  for (Lexeme& token : lines[0].tokens) token.at = at;
  return SyntaxReader(lines[0]).whole_expression();
}

std::string dotted_name(const SyntaxNode& node) {
  if (node.kind == SyntaxNode::Kind::Name) return node.text;
  const std::string owner =
      node.kind == SyntaxNode::Kind::Attribute ? dotted_name(node.items[0]) : "";
  return owner.empty() ? owner : owner + "." + node.text;
}

}  // namespace tw::script

#include "llm/text/jinja/syntax.h"

#include <utility>

#include "llm/text/jinja/lexer.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

using Parts = std::vector<Syntax>;
using Words = std::vector<std::string_view>;

/// A chain of `+` or of `elif` is as deep as it is long.
constexpr int kMaxSyntaxDepth = 400;
constexpr int kMaxOpenRules = 100;

template <class... Nodes>
Parts parts_of(Nodes... nodes) {
  Parts parts;
  (parts.push_back(std::move(nodes)), ...);
  return parts;
}

/// The tokens, and the grammar of expressions.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<TemplateLexeme> lexemes) : lexemes_(std::move(lexemes)) {}
  int line() const { return peek().line; }

 protected:
  const TemplateLexeme& peek(size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }
  const TemplateLexeme& next() { return lexemes_[std::min(at_++, lexemes_.size() - 1)]; }
  bool sees(std::string_view word, size_t ahead = 0) const {
    return peek(ahead).spelling == word && peek(ahead).kind != TemplateLexeme::Kind::Data;
  }
  bool sees(TemplateLexeme::Kind kind) const { return peek().kind == kind; }

  template <class Wanted>
  bool accept(const Wanted& wanted) {
    if (!sees(wanted)) return false;
    next();
    return true;
  }
  [[noreturn]] void unexpected(std::string_view wanted) const {
    fail("expected {}, but found '{}'", wanted, peek().spelling);
  }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected(fmt::format("'{}'", word));
  }
  std::string name() {
    if (!sees(TemplateLexeme::Kind::Name)) unexpected("a name");
    return next().spelling;
  }

  Syntax make(Syntax::Kind kind, Parts parts = {}, std::string name = "") const {
    Syntax node{kind,
                std::move(parts),
                std::move(name),
                {},
                lexemes_[std::min(std::max<size_t>(at_, 1), lexemes_.size()) - 1].line};
    for (const Syntax& part : node.parts) node.depth = std::max(node.depth, part.depth + 1);
    if (node.depth > kMaxSyntaxDepth) fail("it nests more than {} deep", kMaxSyntaxDepth);
    return node;
  }
  Syntax literal(Object value) const {
    Syntax node = make(Syntax::Kind::Literal);
    node.literal = std::move(value);
    return node;
  }

  template <class Rule>
  Syntax nested(const Rule& rule) {
    if (++open_rules_ > kMaxOpenRules) fail("it nests more than {} deep", kMaxOpenRules);
    Syntax node = rule();
    --open_rules_;
    return node;
  }

  /// Items with commas between them, up to the closing bracket.
  Parts items_until(std::string_view close, const std::function<void(Parts&)>& add_item,
                    Parts items = {}) {
    while (!accept(close)) {
      add_item(items);
      if (!sees(close)) expect(",");
    }
    return items;
  }

  /// One item alone, or a tuple without brackets.
  Syntax bare_tuple(const std::function<Syntax()>& item) {
    Parts items = parts_of(item());
    if (!sees(",")) return std::move(items[0]);
    while (accept(",") && !sees(")") && !sees(TemplateLexeme::Kind::Close)) items.push_back(item());
    return make(Syntax::Kind::Tuple, std::move(items));
  }

  Syntax expressions() {
    return bare_tuple([&] { return expression(); });
  }

  Syntax expression() {
    return nested([&] {
      Syntax value = disjunction();
      while (accept("if")) {
        Syntax condition = disjunction();
        Syntax other = accept("else") ? expression() : literal({});
        value = make(Syntax::Kind::If,
                     parts_of(std::move(condition), std::move(value), std::move(other)));
      }
      return value;
    });
  }

  Syntax disjunction() {
    return chain({"or"}, [&] { return chain({"and"}, [&] { return negation(); }); });
  }

  Syntax call(Syntax function) { return make(Syntax::Kind::Call, arguments(std::move(function))); }

  /// After the bar.
  Syntax filter(Syntax operand) {
    std::string which = name();
    Parts parts = accept("(") ? arguments(std::move(operand)) : parts_of(std::move(operand));
    return make(Syntax::Kind::Filter, std::move(parts), std::move(which));
  }

  /// After the opening bracket.
  Parts arguments(Syntax first) {
    const auto add_argument = [&](Parts& parts) {
      std::string keyword;
      if (sees("*") || sees("**") || (sees(TemplateLexeme::Kind::Name) && sees("=", 1))) {
        keyword = next().spelling;
        accept("=");
      }
      parts.push_back(keyword.empty()
                          ? expression()
                          : make(Syntax::Kind::Keyword, parts_of(expression()), keyword));
    };
    return items_until(")", add_argument, parts_of(std::move(first)));
  }

 private:
  Syntax chain(const Words& signs, const std::function<Syntax()>& operand) {
    Syntax left = operand();
    while (contains(signs, peek().spelling)) {
      std::string sign = next().spelling;
      Syntax right = operand();
      left = make(Syntax::Kind::Operator, parts_of(std::move(left), std::move(right)),
                  std::move(sign));
    }
    return left;
  }

  Syntax negation() {
    if (accept("not"))
      return make(Syntax::Kind::Operator, parts_of(nested([&] { return negation(); })), "not");
    Parts parts = parts_of(arithmetic(0));
    while (contains<std::string_view>({"==", "!=", "<", "<=", ">", ">=", "in"}, peek().spelling) ||
           (sees("not") && sees("in", 1))) {
      std::string sign = accept("not") ? "not " : "";
      sign += next().spelling;
      parts.push_back(make(Syntax::Kind::Keyword, parts_of(arithmetic(0)), sign));
    }
    return parts.size() == 1 ? std::move(parts[0])
                             : make(Syntax::Kind::Comparison, std::move(parts));
  }

  Syntax arithmetic(size_t level) {
    static const std::vector<Words> levels = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
    if (level == levels.size()) return filtered(signed_operand());
    return chain(levels[level], [&] { return arithmetic(level + 1); });
  }

  Syntax signed_operand() {
    if (!sees("-") && !sees("+")) return selected(primary());
    std::string sign = next().spelling;
    return make(Syntax::Kind::Operator, parts_of(nested([&] { return signed_operand(); })),
                std::move(sign));
  }

  Syntax filtered(Syntax operand) {
    while (true) {
      if (accept("|")) {
        operand = filter(std::move(operand));
      } else if (accept("is")) {
        operand = test(std::move(operand));
      } else if (accept("(")) {
        operand = call(std::move(operand));
      } else {
        return operand;
      }
    }
  }

  /// One argument may go without brackets.
  Syntax test(Syntax operand) {
    const bool is_negated = accept("not");
    std::string which = name();
    const bool is_word =
        sees(TemplateLexeme::Kind::Name) && !sees("else") && !sees("or") && !sees("and");
    Parts parts;
    if (accept("(")) {
      parts = arguments(std::move(operand));
    } else if (is_word || sees(TemplateLexeme::Kind::Literal) || sees("[") || sees("{")) {
      parts = parts_of(std::move(operand), selected(primary()));
    } else {
      parts = parts_of(std::move(operand));
    }
    Syntax node = make(Syntax::Kind::Test, std::move(parts), std::move(which));
    return is_negated ? make(Syntax::Kind::Operator, parts_of(std::move(node)), "not")
                      : std::move(node);
  }

  Syntax selected(Syntax object) {
    while (true) {
      if (accept("[")) {
        object = subscript(std::move(object));
      } else if (accept("(")) {
        object = call(std::move(object));
      } else if (!accept(".")) {
        return object;
      } else if (peek().value.is<int64_t>()) {
        object = make(Syntax::Kind::Item, parts_of(std::move(object), literal(next().value)));
      } else {
        object = make(Syntax::Kind::Attribute, parts_of(std::move(object)), name());
      }
    }
  }

  Syntax subscript(Syntax object) {
    const auto bound = [&] { return sees(":") || sees("]") ? literal(None()) : expression(); };
    if (sees("]")) unexpected("an index");
    Parts parts = parts_of(std::move(object), bound());
    const bool is_slice = sees(":");
    while (is_slice && parts.size() < 4) parts.push_back(accept(":") ? bound() : literal(None()));
    expect("]");
    return make(is_slice ? Syntax::Kind::Slice : Syntax::Kind::Item, std::move(parts));
  }

  Syntax primary() {
    if (accept("true") || accept("True")) return literal(true);
    if (accept("false") || accept("False")) return literal(false);
    if (accept("none") || accept("None")) return literal(None());
    if (sees(TemplateLexeme::Kind::Name)) return make(Syntax::Kind::Name, {}, name());
    if (accept("["))
      return make(Syntax::Kind::List,
                  items_until("]", [&](Parts& items) { items.push_back(expression()); }));
    if (accept("{")) {
      return make(Syntax::Kind::Dict, items_until("}", [&](Parts& items) {
                    items.push_back(expression());
                    expect(":");
                    items.push_back(expression());
                  }));
    }
    if (accept("(")) {
      Syntax inner = sees(")") ? make(Syntax::Kind::Tuple) : expressions();
      expect(")");
      return inner;
    }
    if (!sees(TemplateLexeme::Kind::Literal)) unexpected("a value");
    if (!peek().value.is<String>()) return literal(next().value);
    TracedText text;
    while (sees(TemplateLexeme::Kind::Literal) && peek().value.is<String>())
      text += next().value.text();
    return literal(text);
  }

  std::vector<TemplateLexeme> lexemes_;
  size_t at_ = 0;
  int open_rules_ = 0;
};

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Stops before one of these words at the start of a tag, or at the end if there are none.
  Syntax statements(const Words& ends) {
    Parts body;
    while (!ends.empty() || !sees(TemplateLexeme::Kind::End)) {
      if (sees(TemplateLexeme::Kind::Data)) {
        body.push_back(make(Syntax::Kind::Output, parts_of(literal(next().value))));
        continue;
      }
      if (accept(TemplateLexeme::Kind::OpenOutput)) {
        body.push_back(make(Syntax::Kind::Output, parts_of(expressions())));
      } else if (!accept(TemplateLexeme::Kind::OpenStatement)) {
        unexpected(fmt::format("'{}'", ends.back()));
      } else if (contains(ends, peek().spelling)) {
        break;
      } else {
        body.push_back(nested([&] { return statement(); }));
      }
      close_tag();
    }
    return make(Syntax::Kind::Body, std::move(body));
  }

 private:
  void close_tag() {
    if (!accept(TemplateLexeme::Kind::Close)) unexpected("the tag's end");
  }

  /// From the end of an opening tag.
  Syntax body_before(const Words& ends) {
    accept(":");
    close_tag();
    return statements(ends);
  }

  Syntax body_through(std::string_view end) {
    Syntax body = body_before({end});
    next();
    return body;
  }

  /// Nothing inside can leave a loop that is outside.
  Syntax sealed_body(std::string_view end) {
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    Syntax body = body_through(end);
    is_in_loop_ = was_in_loop;
    return body;
  }

  Syntax capture(std::string_view end) {
    return make(Syntax::Kind::Capture, parts_of(sealed_body(end)));
  }
  Syntax output(Syntax value) const {
    return make(Syntax::Kind::Output, parts_of(std::move(value)));
  }

  Syntax statement() {
    const std::string word = name();
    if (word == "if") return branch();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return definition();
    if (word == "call") return call_with_body();
    if (word == "with") return scoped();
    if (word == "filter") return output(filtered_capture("endfilter"));
    // transformers marks what the assistant wrote so.
    if (word == "generation") return output(capture("endgeneration"));
    if (word != "break" && word != "continue")
      fail("the tag '{}' is unknown or out of place", word);
    if (!is_in_loop_) fail("'{}' is outside a loop", word);
    return make(word == "break" ? Syntax::Kind::Break : Syntax::Kind::Continue);
  }

  Syntax branch() {
    Parts arms;
    do {
      arms.push_back(bare_tuple([&] { return disjunction(); }));
      arms.push_back(body_before({"elif", "else", "endif"}));
    } while (accept("elif"));
    Syntax rest = next().spelling == "else" ? body_through("endif") : make(Syntax::Kind::Body);
    for (size_t at = arms.size(); at > 0; at -= 2)
      rest = make(Syntax::Kind::If,
                  parts_of(std::move(arms[at - 2]), std::move(arms[at - 1]), std::move(rest)));
    return rest;
  }

  Syntax target() {
    return bare_tuple([&] {
      if (accept("(")) {
        Syntax inner = nested([&] { return target(); });
        expect(")");
        return inner;
      }
      Syntax variable = make(Syntax::Kind::Name, {}, name());
      return accept(".") ? make(Syntax::Kind::Attribute, parts_of(std::move(variable)), name())
                         : std::move(variable);
    });
  }

  Syntax loop() {
    Parts parts = parts_of(target());
    expect("in");
    parts.push_back(bare_tuple([&] { return disjunction(); }));
    parts.push_back(accept("if") ? expression() : literal(true));
    if (sees("recursive")) fail("recursive loops are not supported");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    parts.push_back(body_before({"else", "endfor"}));
    is_in_loop_ = was_in_loop;
    parts.push_back(next().spelling == "else" ? sealed_body("endfor") : make(Syntax::Kind::Body));
    return make(Syntax::Kind::For, std::move(parts));
  }

  /// The filters come first, but take what follows them.
  Syntax filtered_capture(std::string_view end) {
    Parts filters;
    do {
      filters.push_back(filter(literal({})));
    } while (accept("|"));
    Syntax value = capture(end);
    for (Syntax& each : filters) {
      each.parts[0] = std::move(value);
      value = make(Syntax::Kind::Filter, std::move(each.parts), each.name);
    }
    return value;
  }

  Syntax assignment() {
    Syntax left = target();
    Syntax right = accept("=")   ? expressions()
                   : accept("|") ? filtered_capture("endset")
                                 : capture("endset");
    return make(Syntax::Kind::Set, parts_of(std::move(left), std::move(right)));
  }

  /// After the opening bracket.
  Parts parameters() {
    return items_until(")", [&](Parts& all) {
      std::string own = name();
      all.push_back(accept("=") ? make(Syntax::Kind::Keyword, parts_of(expression()), own)
                                : make(Syntax::Kind::Name, {}, own));
    });
  }

  Syntax macro(Parts parts, std::string_view end) {
    parts.insert(parts.begin(), sealed_body(end));
    return make(Syntax::Kind::Macro, std::move(parts));
  }

  Syntax definition() {
    Syntax variable = make(Syntax::Kind::Name, {}, name());
    expect("(");
    return make(Syntax::Kind::Set, parts_of(std::move(variable), macro(parameters(), "endmacro")));
  }

  Syntax call_with_body() {
    Parts own = accept("(") ? parameters() : Parts();
    Syntax called = expression();
    if (called.kind != Syntax::Kind::Call) unexpected("a call");
    called.parts.push_back(
        make(Syntax::Kind::Keyword, parts_of(macro(std::move(own), "endcall")), "caller"));
    return output(make(Syntax::Kind::Call, std::move(called.parts)));
  }

  Syntax scoped() {
    Parts targets;
    Parts values;
    while (!sees(TemplateLexeme::Kind::Close)) {
      if (!targets.empty()) expect(",");
      targets.push_back(make(Syntax::Kind::Name, {}, name()));
      expect("=");
      values.push_back(expression());
    }
    Syntax all = make(Syntax::Kind::Set, parts_of(make(Syntax::Kind::Tuple, std::move(targets)),
                                                  make(Syntax::Kind::Tuple, std::move(values))));
    Syntax body = make(Syntax::Kind::Body, parts_of(std::move(all), sealed_body("endwith")));
    return output(make(Syntax::Kind::Capture, parts_of(std::move(body))));
  }

  bool is_in_loop_ = false;
};

}  // namespace

bool mentions(const Syntax& node, std::string_view name) {
  spend(10);
  return (node.kind == Syntax::Kind::Name && node.name == name) ||
         std::ranges::any_of(node.parts, [&](const Syntax& part) { return mentions(part, name); });
}

Syntax parse_template(std::string_view source) {
  StatementParser parser(scan(source));
  try {
    return parser.statements({});
  } catch (const Error& error) {
    fail("line {}: {}", parser.line(), error.what());
  }
}

}  // namespace tw::llm::jinja

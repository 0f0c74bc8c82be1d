#include "script/parser.h"

#include "script/aliases.h"
#include "script/translator.h"

namespace tw {
namespace {

using namespace script;  // NOLINT(google-build-using-namespace)

/// A `def`, and the lines around it that may define constants for it.
struct FunctionCandidate {
  const Line* line;
  /// What its decorator calls the script module.
  std::string prefix;
  std::vector<const Line*> context;

  const std::string& name() const { return line->tokens[1].text; }
};

/// The script module's name, if this line is a decorator that makes a function a kernel.
std::optional<std::string> decorator_prefix(const Line& line) {
  std::string dotted;
  for (size_t i = 1; i < line.tokens.size() && !line.tokens[i].is("("); ++i) {
    dotted += line.tokens[i].text;
  }
  if (dotted == "prim_func" || canonical_name(dotted, "T") == "prim_func") return "T";
  if (!dotted.ends_with(".prim_func")) return std::nullopt;
  return dotted.substr(0, dotted.rfind('.'));
}

void find_functions(const std::vector<Line>& lines, const std::string& wanted,
                    std::vector<const Line*> context, std::vector<FunctionCandidate>& found) {
  std::optional<std::string> prefix;
  for (const Line& line : lines) {
    const Lexeme& first = line.tokens[0];
    if (first.is("@")) {
      if (!prefix) prefix = decorator_prefix(line);
      continue;
    }
    if (first.is("class")) {
      find_functions(line.suite, wanted, context, found);
    } else if (!first.is("def")) {
      if (prefix) fail_at(first.at, "expected 'def' after the decorator");
      context.push_back(&line);
    } else if (wanted.empty() ? prefix.has_value() : line.tokens[1].is(wanted)) {
      found.push_back({&line, prefix.value_or("T"), context});
    }
    prefix.reset();
  }
}

/// Marks the names that a line of ordinary Python may assign.
void forget_assigned(const Line& line, Evaluator& eval) {
  std::vector<std::string> names;
  int brackets = 0;
  for (const Lexeme& token : line.tokens) {
    if (token.kind == Lexeme::Kind::Name && brackets == 0) names.push_back(token.text);
    if (token.is("(") || token.is("[")) ++brackets;
    if (token.is(")") || token.is("]")) --brackets;
    const bool assigns = token.kind == Lexeme::Kind::Symbol && token.text.ends_with('=') &&
                         !token.is("==") && !token.is("!=") && !token.is("<=") && !token.is(">=");
    if (brackets > 0 || !(assigns || (token.is("in") && line.tokens[0].is("for")))) continue;
    for (const std::string& name : names) eval.bind(name, {Unknown{}});
    names.clear();
  }
  for (const Line& inner : line.suite) forget_assigned(inner, eval);
}

void define_constant(const SyntaxNode& target, const SyntaxNode& source, Evaluator& eval,
                     std::map<std::string, ScriptValue>& values) {
  if (target.kind == SyntaxNode::Kind::Name) {
    const std::optional<Typed> symbol = eval.symbol_declaration(source, target.text);
    values[target.text] = symbol ? ScriptValue{*symbol} : eval.evaluate(source);
  } else if (target.kind == SyntaxNode::Kind::Tuple && source.kind == SyntaxNode::Kind::Tuple &&
             target.items.size() == source.items.size()) {
    for (size_t i = 0; i < target.items.size(); ++i) {
      define_constant(target.items[i], source.items[i], eval, values);
    }
  } else if (target.kind == SyntaxNode::Kind::Tuple) {
    const ScriptValues items = eval.evaluate(source).items();
    if (items.size() != target.items.size()) return;
    for (size_t i = 0; i < items.size(); ++i) {
      if (target.items[i].kind == SyntaxNode::Kind::Name) values[target.items[i].text] = items[i];
    }
  }
}

void define_constants(const Line& line, Evaluator& eval) {
  std::map<std::string, ScriptValue> values;
  try {
    for (const Statement& statement : read_statements(line)) {
      if (statement.kind != Statement::Kind::Assign) continue;
      define_constant(statement.target, statement.value, eval, values);
      for (const auto& [name, value] : values) eval.bind(name, value);
    }
  } catch (const Error&) {
    // It is Python that we cannot run, which is an error only if a kernel uses its names.
    values.clear();
  }
  forget_assigned(line, eval);
  for (const auto& [name, value] : values) eval.bind(name, value);
}

Function translate(const FunctionCandidate& candidate, const std::vector<Line>& lines,
                   const ParseOptions& options) {
  const FunctionSyntax syntax = read_function(*candidate.line);
  for (LocalTypes types;;) {
    const LocalTypes before = types;
    Evaluator eval(options.constants, candidate.prefix);
    for (const Line* line : candidate.context) define_constants(*line, eval);
    for (const Line& line : lines) {
      if (line.tokens[0].is("def")) eval.define_later(line);
    }
    try {
      Function func = located(syntax.at, [&] { return Translator(eval, types).function(syntax); });
      if (types == before) return func;
    } catch (const Error&) {
      if (types == before) throw;
    }
  }
}

std::string list_names(const std::vector<FunctionCandidate>& candidates) {
  return join(map(candidates, std::mem_fn(&FunctionCandidate::name)));
}

std::vector<Function> parse(std::string_view raw, const ParseOptions& options, bool just_one) {
  const std::string text = normalize(raw);
  try {
    const std::vector<Line> lines = split_lines(text);
    std::vector<FunctionCandidate> found;
    find_functions(lines, options.function, {}, found);
    if (found.empty() && !options.function.empty()) {
      find_functions(lines, "", {}, found);
      fail("{}: there is no function '{}'; expected one of ({})", options.file, options.function,
           list_names(found));
    }
    if (found.empty()) {
      const auto def = std::ranges::find_if(lines, [](auto& x) { return x.tokens[0].is("def"); });
      fail_at(def == lines.end() ? 0 : def->tokens[0].at, "expected a function under @T.prim_func");
    }
    if (just_one && found.size() > 1) {
      const auto mains =
          filter(found, [](const FunctionCandidate& x) { return x.name() == "main"; });
      if (mains.size() != 1) {
        fail("{}: there are several functions; choose one of ({}), or call one main", options.file,
             list_names(found));
      }
      found = mains;
    }
    return map(found, [&](const FunctionCandidate& candidate) {
      return translate(candidate, lines, options);
    });
  } catch (const LocatedError& error) {
    throw Error(render(error, text, options.file, options.first_line));
  }
}

}  // namespace

std::vector<Function> parse_module(std::string_view text, const ParseOptions& options) {
  return parse(text, options, false);
}

Function parse_function(std::string_view text, const ParseOptions& options) {
  return parse(text, options, true)[0];
}

}  // namespace tw

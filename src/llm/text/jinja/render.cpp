#include "llm/text/jinja/render.h"

#include <array>
#include <deque>
#include <span>
#include <utility>

#include "llm/text/jinja/operations.h"
#include "llm/text/jinja/printing.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

/// Of syntax and calls together. Each level takes some of the stack.
constexpr int kMaxRunDepth = 600;
/// As in jinja2's sandbox.
constexpr int64_t kLongestRange = 100'000;
constexpr size_t kWorkPerStep = 100;
/// For what stays in memory to the end: a scope that a macro sees, a namespace or a loop.
constexpr size_t kWorkPerNamespace = 2000;

struct Frame {
  std::shared_ptr<Frame> outer;
  Namespace own;

  Object find(const std::string& name) const {
    for (const Frame* scope = this; scope != nullptr; scope = scope->outer.get()) {
      const auto found = scope->own.attributes.find(name);
      if (found != scope->own.attributes.end()) return found->second;
    }
    return Undefined{fmt::format("'{}' is undefined", name)};
  }
};
using FramePtr = std::shared_ptr<Frame>;

FramePtr inside(const FramePtr& outer) { return std::make_shared<Frame>(Frame{outer}); }

enum class Jump : std::uint8_t { Onward, Continue, Break };

Object range(Arguments& given) {
  const Object first = given.take("start");
  const std::optional<Object> second = given.take_optional("stop");
  const Object start = second ? first : int64_t{0};
  const Object step = given.take("step", int64_t{1});
  const Object span = apply_sign("-", start, second.value_or(first).whole());
  const int64_t count = apply_sign("-", int64_t{0}, apply_sign("//", span, step)).whole();
  if (count > kLongestRange) fail("a range has more than {} numbers", kLongestRange);
  Objects numbers;
  for (int64_t at = 0; at < count; ++at) numbers.emplace_back(start.whole() + at * step.whole());
  return Object::list(std::move(numbers), Collection::Kind::View);
}

/// Of a dict or of pairs, and of keywords.
Object make_dict(Arguments& given) {
  Objects keys;
  Objects values;
  const Object start = given.positional.empty() ? Object::list({}) : given.take("items");
  for (const Object& entry : start.is_dict() ? entries_of(start) : start.items()) {
    keys.push_back(item_of(entry, int64_t{0}));
    values.push_back(item_of(entry, int64_t{1}));
  }
  for (const auto& [name, value] : std::exchange(given.keywords, {})) {
    keys.emplace_back(TracedText(name));
    values.push_back(value);
  }
  return Object::dict(keys, values);
}

class Renderer {
 public:
  TracedText run(const Syntax& body, const Namespace& variables) {
    const FramePtr globals = inside(nullptr);
    globals->own = variables;
    globals->own.attributes.insert({{"dict", Function(make_dict)},
                                    {"range", Function(range)},
                                    {"namespace", Function([this](Arguments& given) {
                                       return make_namespace(make_dict(given));
                                     })}});
    try {
      return capture(body, inside(globals));
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
  }

 private:
  /// Counts one level of nesting while it lives.
  class Step {
   public:
    Step(Renderer& renderer, const Syntax& node) : depth_(renderer.depth_) {
      spend(kWorkPerStep);
      if (depth_ == kMaxRunDepth) fail("its calls nest too deep");
      ++depth_;
      renderer.line_ = node.line;
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step() { --depth_; }

   private:
    int& depth_;
  };

  Namespace& new_namespace() {
    spend(kWorkPerNamespace);
    return namespaces_.emplace_back();
  }

  Object make_namespace(const Object& dict) {
    Namespace& space = new_namespace();
    for (const Object& key : dict.items())
      space.attributes[std::string(key.text().view())] = *dict.find(key);
    return &space;
  }

  TracedText capture(const Syntax& body, const FramePtr& scope) {
    TracedText output;
    execute(body, scope, output);
    spend(output.size());
    return output;
  }

  Jump execute(const Syntax& node, const FramePtr& scope, TracedText& output) {
    const Step step(*this, node);
    const std::vector<Syntax>& parts = node.parts;
    switch (node.kind) {
      case Syntax::Kind::Break: return Jump::Break;
      case Syntax::Kind::Continue: return Jump::Continue;
      case Syntax::Kind::If:
        return execute(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope, output);
      case Syntax::Kind::Output: output += to_text(evaluate(parts[0], scope)); break;
      case Syntax::Kind::Set: assign(parts[0], evaluate(parts[1], scope), *scope); break;
      case Syntax::Kind::For: repeat(node, scope, output); break;
      default:
        for (const Syntax& part : parts) {
          if (const Jump flow = execute(part, scope, output); flow != Jump::Onward) return flow;
        }
    }
    return Jump::Onward;
  }

  static void assign(const Syntax& target, const Object& value, Frame& scope) {
    if (target.kind == Syntax::Kind::Name) {
      scope.own.attributes[target.name] = value;
    } else if (target.kind == Syntax::Kind::Attribute) {
      const Object object = scope.find(target.parts[0].name);
      if (!object.is<Namespace*>()) object.reject("a namespace to set an attribute of");
      (*object.as<Namespace*>())->attributes[target.name] = value;
    } else {
      const Objects items = value.items();
      if (items.size() != target.parts.size())
        fail("{} values cannot go to {} names", items.size(), target.parts.size());
      for (size_t at = 0; at < items.size(); ++at) assign(target.parts[at], items[at], scope);
    }
  }

  static void describe_iteration(Namespace& loop, const Objects& items, int64_t at) {
    const int64_t count = std::ssize(items);
    spend(10 * kWorkPerStep);
    loop.attributes = {{"index", at + 1},
                       {"index0", at},
                       {"revindex", count - at},
                       {"revindex0", count - at - 1},
                       {"first", at == 0},
                       {"last", at + 1 == count},
                       {"length", count},
                       {"depth", int64_t{1}},
                       {"depth0", int64_t{0}},
                       {"cycle", Function([at](Arguments& given) {
                          const Objects choices = std::exchange(given.positional, {});
                          if (choices.empty()) fail("cycle has nothing to choose from");
                          return choices[static_cast<size_t>(at) % choices.size()];
                        })}};
    if (at > 0) loop.attributes["previtem"] = items[at - 1];
    if (at + 1 < count) loop.attributes["nextitem"] = items[at + 1];
  }

  /// What an iteration sets is gone by the next.
  void repeat(const Syntax& node, const FramePtr& scope, TracedText& output) {
    const std::vector<Syntax>& parts = node.parts;
    const auto with_item = [&](const Object& item) {
      FramePtr own = inside(scope);
      assign(parts[0], item, *own);
      return own;
    };
    const Objects items = filter(evaluate(parts[1], scope).items(), [&](const Object& item) {
      return evaluate(parts[2], with_item(item)).is_true();
    });
    if (items.empty()) execute(parts[4], inside(scope), output);
    Namespace& loop = new_namespace();
    for (int64_t at = 0; at < std::ssize(items); ++at) {
      const FramePtr own = with_item(items[at]);
      describe_iteration(loop, items, at);
      own->own.attributes["loop"] = &loop;
      if (execute(parts[3], own, output) == Jump::Break) break;
    }
    loop.attributes.clear();
  }

  Object call_macro(const Syntax& macro, const FramePtr& outer, Arguments& given) {
    const FramePtr scope = inside(outer);
    auto& variables = scope->own.attributes;
    for (const Syntax& parameter : std::span(macro.parts).subspan(1)) {
      std::optional<Object> value = given.take_optional(parameter.name);
      if (!value && parameter.kind == Syntax::Kind::Keyword)
        value = evaluate(parameter.parts[0], scope);
      variables[parameter.name] =
          value.value_or(Undefined{fmt::format("'{}' was not given", parameter.name)});
    }
    const Syntax& body = macro.parts[0];
    if (mentions(body, "varargs"))
      variables["varargs"] =
          Object::list(std::exchange(given.positional, {}), Collection::Kind::Tuple);
    given.require_no_positional();
    if (const std::optional<Object> caller = given.take_optional("caller"))
      variables["caller"] = *caller;
    if (mentions(body, "kwargs")) variables["kwargs"] = make_dict(given);
    return capture(body, scope);
  }

  /// Of a call, a filter or a test.
  Arguments arguments_of(const Syntax& node, const FramePtr& scope) {
    Arguments given;
    for (const Syntax& part : std::span(node.parts).subspan(1)) {
      const Object value = evaluate(part, scope);
      if (part.kind != Syntax::Kind::Keyword) {
        given.positional.push_back(value);
      } else if (part.name == "*") {
        given.positional = concat(std::move(given.positional), value.items());
      } else if (part.name != "**") {
        given.keywords.emplace_back(part.name, value);
      } else {
        for (const Object& entry : entries_of(value))
          given.keywords.emplace_back(entry.items()[0].text().view(), entry.items()[1]);
      }
    }
    return given;
  }

  Object apply(const Syntax& node, const FramePtr& scope) {
    const Object first = evaluate(node.parts[0], scope);
    Arguments given = arguments_of(node, scope);
    if (node.kind == Syntax::Kind::Filter) return apply_filter(node.name, first, std::move(given));
    if (node.kind == Syntax::Kind::Test) return apply_test(node.name, first, std::move(given));
    if (!first.is<Function>()) first.reject("a function");
    Object result = (*first.as<Function>())(given);
    given.require_all_taken();
    return result;
  }

  Object operate(const Syntax& node, const FramePtr& scope) {
    Object left = evaluate(node.parts[0], scope);
    if (node.name == "not") return !left.is_true();
    if (node.parts.size() == 1) {
      if (!left.is_number()) left.reject("a number");
      return apply_sign("*", left, int64_t{node.name == "-" ? -1 : 1});
    }
    if (node.name == "and" || node.name == "or")
      return left.is_true() == (node.name == "or") ? left : evaluate(node.parts[1], scope);
    return apply_sign(node.name, left, evaluate(node.parts[1], scope));
  }

  bool all_compare(const Syntax& node, const FramePtr& scope) {
    Object left = evaluate(node.parts[0], scope);
    return std::ranges::all_of(std::span(node.parts).subspan(1), [&](const Syntax& part) {
      const Object right = evaluate(part, scope);
      return compare(part.name, std::exchange(left, right), right);
    });
  }

  /// For the kinds that need all their parts.
  Object combine(const Syntax& node, const FramePtr& scope) {
    Objects parts = map(node.parts, [&](const Syntax& part) { return evaluate(part, scope); });
    switch (node.kind) {
      case Syntax::Kind::List: return Object::list(std::move(parts));
      case Syntax::Kind::Tuple: return Object::list(std::move(parts), Collection::Kind::Tuple);
      case Syntax::Kind::Attribute: return attribute_of(parts[0], node.name);
      case Syntax::Kind::Item: return item_of(parts[0], parts[1]);
      case Syntax::Kind::Slice: return slice_of(parts[0], parts[1], parts[2], parts[3]);
      default: break;
    }
    std::array<Objects, 2> sides;
    for (size_t at = 0; at < parts.size(); ++at) sides[at % 2].push_back(parts[at]);
    return Object::dict(sides[0], sides[1]);
  }

  Object evaluate(const Syntax& node, const FramePtr& scope) {
    const Step step(*this, node);
    switch (node.kind) {
      case Syntax::Kind::Literal: return node.literal;
      case Syntax::Kind::Name: return scope->find(node.name);
      case Syntax::Kind::Keyword: return evaluate(node.parts[0], scope);
      case Syntax::Kind::If:
        return evaluate(node.parts[evaluate(node.parts[0], scope).is_true() ? 1 : 2], scope);
      case Syntax::Kind::Operator: return operate(node, scope);
      case Syntax::Kind::Comparison: return all_compare(node, scope);
      case Syntax::Kind::Capture: return capture(node.parts[0], inside(scope));
      case Syntax::Kind::Call:
      case Syntax::Kind::Filter:
      case Syntax::Kind::Test: return apply(node, scope);
      case Syntax::Kind::Macro:
        // The scope will hold the macro, so the macro must not own the scope.
        spend(kWorkPerNamespace);
        return Function([this, &node, outer = &closures_.emplace_back(scope)](Arguments& given) {
          return call_macro(node, *outer, given);
        });
      default: return combine(node, scope);
    }
  }

  std::deque<Namespace> namespaces_;
  std::deque<FramePtr> closures_;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

TracedText render(const Syntax& body, const Namespace& variables) {
  return Renderer().run(body, variables);
}

}  // namespace tw::llm::jinja

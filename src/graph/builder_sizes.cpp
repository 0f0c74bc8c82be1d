// The half of GraphBuilder that checks, reads and names sizes.

#include <ranges>

#include "arith/estimate.h"
#include "graph/builder.h"
#include "ir/printer.h"
#include "ir/usage.h"
#include "plan/arguments.h"

namespace tw {
namespace {

/// A longer extent gets a name, so that extents do not grow from layer to layer.
constexpr int kMaxExtentWeight = 32;
/// No memory holds more, and sums of byte counts below this cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 46;

/// Whether it is a formula that shapes are made of, such as 12 * n * n, and no hash of a size.
bool resembles_size(const Expr& element) {
  constexpr int64_t kLargestFactor = int64_t{1} << 20;
  const Polynomial p = Polynomial::of(element);
  const auto is_modest = [](const Term& term) {
    const auto is_cubed = [&](const Expr& atom) {
      return std::ranges::count(term.atoms, atom) > 2;
    };
    const auto hides_a_hash = [](const Expr& atom) {
      return std::ranges::any_of(
          atom->args, [](const Expr& arg) { return is_index(arg) && !resembles_size(arg); });
    };
    return term.coefficient >= -kLargestFactor && term.coefficient <= kLargestFactor &&
           std::ranges::none_of(term.atoms, is_cubed) &&
           std::ranges::none_of(term.atoms, hides_a_hash);
  };
  return !p.has_wrapped() && p.constant() >= -kMaxElements && p.constant() <= kMaxElements &&
         std::ranges::all_of(p.terms(), is_modest);
}

/// The sum of the terms' absolute values, in floats so that it cannot overflow itself.
Expr magnitude_in_floats(const Polynomial& p) {
  Expr sum;
  for (const Term& term : p.terms()) {
    Expr part = static_cast<double>(term.coefficient);
    for (const Expr& atom : term.atoms) part = part * cast(kFloat64, atom);
    part = make_op(Op::Abs, {part});
    sum = sum ? sum + part : part;
  }
  return sum;
}

}  // namespace

void GraphBuilder::require(const Expr& condition, const std::string& message, const Exprs& values) {
  const Expr test = simplify(fold(condition));
  if (is_true(test)) return;
  const Exprs shown = map(values, [&](const Expr& value) { return simplify(fold(value)); });
  if (is_false(test)) {
    std::string text = message;
    for (const Expr& value : shown) text.replace(text.find("{}"), 2, to_script(value));
    throw Error(text);
  }
  if (!facts_.assume(test)) return;
  graph_.nodes.push_back(
      Node::make({origin_}, Check{test, escape_message(origin_) + ": " + message, shown}));
}

bool GraphBuilder::guess(uint64_t place, const Expr& condition, bool likely,
                         const std::string& message) {
  const Expr test = simplify(fold(condition));
  if (test.op() == Op::Const) return is_true(test);
  if (facts_.is_assumed(test) || facts_.is_assumed(~test)) return facts_.is_assumed(test);
  const auto verdict = verdicts_.find(place);
  const Guess made{place, verdict != verdicts_.end() ? verdict->second : likely};
  push_unique(guesses_, made);
  const Expr claim = made.holds ? test : ~test;
  assume(claim);
  graph_.nodes.push_back(
      Node::make({origin_}, Check{claim, escape_message(origin_ + ": " + message), {}, made}));
  return made.holds;
}

void GraphBuilder::assume(const Expr& condition) {
  facts_.assume(condition);
  if (condition.op() == Op::Eq && is_index(condition.arg(0)) && is_index(condition.arg(1)))
    facts_.identify(condition.arg(0), condition.arg(1));
}

bool GraphBuilder::take_as_indices(const Exprs& elements) {
  const Exprs risky = filter(elements, [&](const Expr& e) {
    return e.type() == kIndex && !facts_.analyzer().cannot_overflow(e);
  });
  if (!std::ranges::all_of(risky, resembles_size)) return false;
  for (const Expr& e : risky) {
    require(lt(magnitude_in_floats(Polynomial::of(e)), 0x1p61),
            escape_message(fmt::format("the product of sizes {} overflows", to_script(e))));
  }
  return true;
}

Expr GraphBuilder::unify(const Expr& a, const Expr& b, const std::string& what) {
  const Expr first = simplify(a);
  const Expr second = simplify(b);
  require(eq(first, second), what + " must be equal, but are {} and {}", {first, second});
  facts_.identify(first, second);
  return simplify(first);
}

Expr GraphBuilder::broadcast(const Expr& a, const Expr& b) {
  Expr first = simplify(a);
  Expr second = simplify(b);
  if (first == second || second.as_int() == 1 || facts_.broadcasts_to(second, first)) return first;
  if (first.as_int() == 1 || facts_.broadcasts_to(first, second)) return second;
  const std::string what = "the extents that are broadcast together";
  const bool first_stretches = facts_.may_stretch(first, second);
  const bool second_stretches = facts_.may_stretch(second, first);
  if (!first_stretches && !second_stretches) return unify(first, second, what);
  require(eq(first, second) | (eq(first, 1) & first_stretches) | (eq(second, 1) & second_stretches),
          what + " must be equal or 1, but are {} and {}", {first, second});
  Expr whole = first_stretches ? second : first;
  if (first_stretches && second_stretches) {
    const auto [low, high] = std::minmax(first, second);
    whole = simplify(select(eq(low, 1), high, low));
    if (!whole->args.empty()) whole = name_size(whole);
  }
  facts_.assume_broadcast(first, whole);
  facts_.assume_broadcast(second, whole);
  return whole;
}

Var GraphBuilder::name_size(const Expr& extent) {
  Var symbol = make_size_var(next_name(), estimate(extent));
  graph_.nodes.push_back(Node::make({origin_}, ComputeSize{symbol, extent}));
  if (uses_any(extent, data_symbols_)) data_symbols_.push_back(symbol);
  if (prove(lt(0, extent))) facts_.assume(lt(0, symbol));
  facts_.rename(extent, symbol);
  return symbol;
}

Expr GraphBuilder::as_size(const Expr& extent) {
  Expr simple = simplify(fold(extent));
  if (simple->has_data) simple = simplify(read_size(simple));
  const auto is_raw = [&](const Var& var) {
    return var->role != VarRole::Size && contains(data_symbols_, var);
  };
  const bool is_plain = simple->weight <= kMaxExtentWeight &&
                        std::ranges::none_of(vars_in(simple), is_raw) &&
                        facts_.analyzer().fits(Polynomial::of(simple));
  if (is_plain || simple.as_int()) return simple;
  require(le(0, simple) & le(simple, kMaxElements), "a tensor cannot have an extent of {}",
          {simple});
  return name_size(simple);
}

Exprs GraphBuilder::checked_shape(const Exprs& shape) {
  if (shape.size() > kMaxRank)
    fail("a tensor has {} dimensions, and the limit is {}", shape.size(), kMaxRank);
  Exprs sizes = map(shape, [&](const Expr& extent) { return as_size(extent); });
  checked_byte_size(kInt64,
                    map(sizes, [](const Expr& extent) { return extent.as_int().value_or(1); }));
  if (std::ranges::any_of(sizes, [&](const Expr& e) { return uses_any(e, data_symbols_); })) {
    // In floats, since the product of the integers could overflow.
    Expr count = 1.0;
    for (const Expr& extent : sizes) count = count * cast(kFloat64, maximum(extent, 1));
    require(le(count, static_cast<double>(kMaxElements)),
            fmt::format("a tensor of shape ({}) is too large",
                        join(std::vector<std::string>(sizes.size(), "{}"))),
            sizes);
  }
  return sizes;
}

Exprs GraphBuilder::read_sizes(const Buffer& value) {
  if (!value->type.is_integer())
    fail("'{}' must hold integers, not {}", value->name, value->type.name());
  if (const std::optional<Exprs> known = known_elements(value))
    return map(*known, [&](const Expr& e) { return simplify(cast(kIndex, e)); });
  const std::optional<int64_t> count = simplify(value.size()).as_int();
  if (!count || *count > kMaxSizesRead)
    demand_constant(value, fmt::format("'{}' must have a small, fixed length", value->name));
  Exprs sizes;
  for (int64_t position = 0; position < *count; ++position)
    sizes.push_back(simplify(read_size(value[unflatten_index(position, value->shape)])));
  return sizes;
}

void GraphBuilder::define_size(const Var& symbol, const Expr& value) {
  const Var raw = read_size(value);
  require(le(0, raw) & le(raw, kMaxElements), "a size cannot be {}", {raw});
  graph_.nodes.push_back(Node::make({origin_}, ComputeSize{symbol, raw}));
}

Var GraphBuilder::read_size(const Expr& value) {
  const auto [entry, is_new] = reads_.try_emplace(cast(kIndex, value));
  if (!is_new) return entry->second;
  entry->second = data_symbols_.emplace_back(make_index_var(next_name()));
  graph_.nodes.push_back(Node::make({origin_}, ComputeSize{entry->second, entry->first}));
  return entry->second;
}

void GraphBuilder::demand_constant(const Buffer& value, const std::string& why) const {
  std::set<Buffer> sources = {value};
  std::vector<Var> symbols;
  const auto add_symbols = [&](const Exprs& exprs) {
    for (const Expr& e : exprs) symbols = concat(std::move(symbols), vars_in(e));
  };
  add_symbols(value->shape);
  const auto is_source = [&](const Buffer& buffer) { return sources.contains(buffer); };
  const auto trace = [&](const std::vector<Node>& nodes) {
    for (const Node& node : std::views::reverse(nodes)) {
      const auto* size = std::get_if<ComputeSize>(&node.work);
      if (size != nullptr ? !contains(symbols, size->var)
                          : std::ranges::none_of(node.outputs, is_source))
        continue;
      sources.insert(node.inputs.begin(), node.inputs.end());
      if (size != nullptr) add_symbols({size->value});
      if (node.body() != nullptr) add_symbols(free_vars(*node.body()));
    }
  };
  trace(graph_.nodes);
  std::ranges::for_each(std::views::reverse(outer_nodes_), trace);
  const std::vector<Buffer> inputs = filter(graph_.inputs, is_source);
  const auto is_data = [](const Buffer& input) {
    return input.rank() > 1 || input.size().as_int() > kMaxSizesRead;
  };
  if (inputs.empty() || std::ranges::any_of(inputs, is_data)) throw Error(why);
  const auto names = map(inputs, [](const Buffer& input) { return input->name; });
  throw NeedsInputValues(fmt::format("node {}: {}. It depends on the values of the inputs: {}",
                                     origin_, why, join(names)),
                         names);
}

}  // namespace tw

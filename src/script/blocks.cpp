#include <utility>

#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "script/translator.h"

namespace tw::script {
namespace {

/// `n`, or `(begin, end)`.
Range domain_of(const ScriptValues& bounds, Position at) {
  if (bounds.size() == 1) return {0, bounds[0].index()};
  if (bounds.size() != 2) fail_at(at, "expected an extent, or a begin and an end");
  return range_between(bounds[0].index(), bounds[1].index());
}

DType axis_type(const ScriptValues& parts) {
  return common_type(map(parts, std::mem_fn(&ScriptValue::number))).bits > 32 ? kInt64 : kInt32;
}

/// In the spelling of 2021, axes without `T.bind` take the enclosing loops or get new ones.
Stmt bind_implicitly(Block block, const std::vector<For>& loops) {
  const auto unbound = filter(block.axes, [](const Axis& axis) { return !axis.binding; });
  if (unbound.empty()) return make_stmt(block);
  if (unbound.size() < block.axes.size()) {
    fail("expected a T.bind for the axis '{}', as the others have one", unbound[0].var->name);
  }
  if (!loops.empty() && loops.size() != block.axes.size()) {
    fail("expected a T.bind for each axis, or one loop per axis; found {} axes and {} loops",
         block.axes.size(), loops.size());
  }
  for (size_t i = 0; i < block.axes.size(); ++i) {
    block.axes[i].binding = loops.empty() ? make_index_var(fmt::format("i{}", i)) : loops[i].var;
  }
  block.predicate = substitute(block.predicate, block.bindings());
  Stmt nest = make_stmt(block);
  for (size_t i = loops.empty() ? block.axes.size() : 0; i-- > 0;) {
    nest =
        make_stmt(For{.var = block.axes[i].binding, .range = block.axes[i].domain, .body = nest});
  }
  return nest;
}

}  // namespace

Block& Translator::open_block(std::string_view construct) const {
  if (frame_->block == nullptr) fail("expected T.{} directly inside a block", construct);
  return frame_->block->block;
}

void Translator::block(const Statement& syntax) {
  SyntaxNode call = syntax.value;
  SyntaxNode domains;
  // In 2021 the domains of the axes came before the name.
  if (call.items.size() > 1 && call.items[1].kind == SyntaxNode::Kind::Tuple) {
    domains = std::move(call.items[1]);
    call.items.erase(call.items.begin() + 1);
  }
  const ScriptValues args = eval_.arguments(call).match({"name", "no_realize"}, 0);
  OpenBlock open{.loops = slice(loops_, outer_loops_)};
  if (args[0]) open.block.name = args[0].text();

  const size_t outer_loops = std::exchange(outer_loops_, loops_.size());
  const Block* const outer = std::exchange(updating_, &open.block);
  open.block.body = suite(syntax.body, [&] { declare_listed_axes(domains, syntax.target); }, &open);
  updating_ = outer;
  outer_loops_ = outer_loops;

  // The header is evaluated before the axes have values.
  VarMap earlier;
  const auto resolve = [&](Expr& e) {
    e = substitute(e, earlier);
    if (e->weight > kMaxWeight) fail("an expression in this block's header is too large");
  };
  for (Axis& axis : open.block.axes) {
    if (!axis.binding) continue;
    for (Expr* e : {&axis.binding, &axis.domain.min, &axis.domain.extent}) resolve(*e);
    earlier[axis.var] = axis.binding;
  }
  resolve(open.block.predicate);
  emit(bind_implicitly(open.block, open.loops));
}

void Translator::declare_listed_axes(const SyntaxNode& domains, const SyntaxNode& target) {
  const std::vector<std::string> listed = names(target, domains.items.size());
  deepen(listed.size());
  // No domain sees the names that this block binds.
  std::vector<std::pair<Axis, DType>> axes;
  for (const SyntaxNode& node : domains.items) {
    const std::string function = eval_.callee(node);
    const bool reduces = function == "reduce_axis";
    const ScriptValues bounds = reduces || function == "range"
                                    ? eval_.arguments(node).positional
                                    : eval_.evaluate_indices(node).items();
    const Range domain = domain_of(bounds, node.at);
    axes.emplace_back(Axis{{}, reduces ? AxisKind::Reduce : AxisKind::Spatial, domain, {}},
                      axis_type(bounds));
  }
  for (size_t i = 0; i < axes.size(); ++i) add_axis(listed[i], axes[i].first, axes[i].second);
}

void Translator::add_axis(const std::string& name, Axis axis, DType declared) {
  axis.var = make_index_var(name);
  for (const Expr& e : {axis.domain.min, axis.domain.extent, axis.binding}) {
    if (e) check_header(e);
  }
  open_block("axis").axes.push_back(axis);
  if (axis.binding) bindings_[axis.var] = substitute(axis.binding, bindings_);
  eval_.bind(name, {Typed{axis.var, declared}});
}

void Translator::declare_axes(const std::string& function, const SyntaxNode& target,
                              const SyntaxNode& call) {
  open_block(function);
  if (function == "axis.spatial" || function == "axis.reduce") {
    const ScriptValues args = eval_.index_arguments(call).match({"dom", "binding", "dtype"}, 2);
    const Axis axis{{},
                    function == "axis.reduce" ? AxisKind::Reduce : AxisKind::Spatial,
                    domain_of(args[0].items(), args[0].at),
                    args[1].index()};
    return add_axis(names(target, 1)[0], axis, axis_type(concat(args[0].items(), {args[1]})));
  }
  if (function != "axis.remap") fail_at(call.at, "expected T.axis.spatial, reduce or remap");
  const ScriptValues args = eval_.arguments(call).match({"kinds", "bindings", "dtype"}, 2);
  const std::string& letters = args[0].text();
  const ScriptValues bindings = args[1].items();
  if (letters.size() != bindings.size() || letters.find_first_not_of("SR") != std::string::npos) {
    fail_at(args[0].at, "expected one letter, S or R, for each of the {} loops", bindings.size());
  }
  const std::vector<std::string> listed = names(target, bindings.size());
  for (size_t i = 0; i < listed.size(); ++i) {
    const auto loop = std::ranges::find(loops_, bindings[i].index(), &For::var);
    if (loop == loops_.end()) {
      fail_at(bindings[i].at, "expected the variable of an enclosing loop with a step of 1");
    }
    const AxisKind kind = letters[i] == 'R' ? AxisKind::Reduce : AxisKind::Spatial;
    add_axis(listed[i], {{}, kind, loop->range, loop->var}, bindings[i].number().declared);
  }
}

void Translator::init(const Statement& syntax) {
  Block& block = open_block("init");
  if (block.init) fail("expected one T.init in a block, but this is the second");
  const Block* const outer = std::exchange(updating_, nullptr);
  block.init = suite(syntax.body);
  updating_ = outer;
  check_before_body("T.init", free_vars(block.init), buffers_used(block.init));
}

void Translator::check_header(const Expr& e) const {
  check_before_body("the header", vars_in(e),
                    map(loads_in(e), [](const Expr& load) { return load->buffer; }));
}

void Translator::check_before_body(std::string_view part, const std::vector<Var>& vars,
                                   const std::vector<Buffer>& buffers) const {
  for (const Segment& segment : frame_->segments) {
    const auto* local = std::get_if<Let>(&segment.opener);
    std::string name = local != nullptr && contains(vars, local->var) ? local->var->name : "";
    for (const Buffer& buffer : segment.seq.buffers) {
      if (contains(buffers, buffer)) name = buffer->name;
    }
    if (name.empty()) continue;
    fail("{0} runs before the block's body defines '{1}'; expected '{1}' outside the block", part,
         name);
  }
}

/// Returns false, having done nothing, unless `call` is part of a block's header.
bool Translator::block_command(const std::string& function, const SyntaxNode& call) {
  if (function == "where") {
    Block& block = open_block(function);
    if (std::exchange(frame_->block->has_predicate, true)) {
      fail("expected one T.where in a block; join the conditions with 'and'");
    }
    block.predicate = as_condition(eval_.index_arguments(call).match({"predicate"}, 1)[0].number());
    check_header(block.predicate);
  } else if (function == "block_attr") {
    Annotations entries = eval_.arguments(call).match({"attrs"}, 1)[0].annotations();
    // At the top of a function it is about the implicit root block.
    if (depth_ > 1) open_block(function).annotations.merge(entries);
  } else if (function == "bind") {
    std::vector<Axis>& axes = open_block(function).axes;
    const ScriptValues args = eval_.index_arguments(call).match({"axis", "value"}, 2);
    const auto axis = std::ranges::find(axes, args[0].index(), &Axis::var);
    if (axis == axes.end() || axis->binding) {
      fail_at(args[0].at, "expected an axis of this block that is not yet bound");
    }
    axis->binding = args[1].index();
    bindings_[axis->var] = substitute(axis->binding, bindings_);
    check_header(axis->binding);
  } else {
    return false;
  }
  return true;
}

}  // namespace tw::script

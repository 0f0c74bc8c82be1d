// The part of GraphBuilder that adds branches and loops.

#include <utility>

#include "graph/builder.h"
#include "ir/printer.h"
#include "ir/usage.h"
#include "plan/arguments.h"

namespace tw {
namespace {

bool is_alike(const Buffer& a, const Buffer& b) {
  return a->type == b->type && a.rank() == b.rank();
}

std::string type_and_shape(const Buffer& value) {
  return fmt::format("{} of shape {}", value->type.name(), format_shape(value->shape));
}

bool is_from_branch(const std::vector<Node>& nodes, const Buffer& value) {
  return std::ranges::any_of(nodes, [&](const Node& node) {
    const auto* control = std::get_if<Control>(&node.work);
    return control != nullptr && !control->flow.is_loop && contains(node.outputs, value);
  });
}

/// Adds to `varying` each extent of a carried value that the body changes.
void find_varying(const std::vector<Buffer>& before, const std::vector<Buffer>& after,
                  const GraphBuilder& graph, std::set<std::pair<size_t, size_t>>& varying) {
  if (after.size() != before.size())
    fail("the body takes {} carried values, but gives {}", before.size(), after.size());
  for (size_t i = 0; i < before.size(); ++i) {
    if (!is_alike(before[i], after[i])) {
      fail("carried value {} enters the body as {}, but leaves it as {}", i,
           type_and_shape(before[i]), type_and_shape(after[i]));
    }
    for (size_t dim = 0; dim < before[i].rank(); ++dim) {
      if (!graph.prove(eq(before[i]->shape[dim], after[i]->shape[dim]))) varying.emplace(i, dim);
    }
  }
}

}  // namespace

Graph GraphBuilder::nested(const Expr& assumption, const std::function<void(Graph& body)>& fill) {
  const auto state = [&] { return std::tie(facts_, reads_, origin_, name_, names_given_); };
  const std::tuple saved(facts_, reads_, origin_, name_, names_given_);
  outer_nodes_.push_back(std::exchange(graph_.nodes, {}));
  Graph body;
  const auto leave = [&] {
    body.nodes = std::exchange(graph_.nodes, std::move(outer_nodes_.back()));
    outer_nodes_.pop_back();
    state() = saved;
  };
  try {
    assume(assumption);
    fill(body);
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return body;
}

void GraphBuilder::rehearse(const std::function<void()>& add_nodes) {
  nested(true, [&](Graph&) { add_nodes(); });
}

Buffer GraphBuilder::yield(Graph& body, const Buffer& value) {
  const auto writes = [&](const Node& node) {
    return node.body() != nullptr && contains(node.outputs, value);
  };
  if (!contains(body.outputs, value) && std::ranges::any_of(graph_.nodes, writes))
    return body.outputs.emplace_back(value);
  const Definition copy =
      define(value->name, checked_shape(value->shape), [&](const Exprs& at) { return value[at]; });
  kernel(copy.nest);
  return body.outputs.emplace_back(copy.buffer);
}

Expr GraphBuilder::plan_condition(const Expr& condition) {
  const Expr test = simplify(fold(condition));
  return test->has_data ? simplify(lt(0, read_size(test))) : test;
}

Var GraphBuilder::joined_size(Flow& flow, const Expr& first, const Expr& second) {
  const auto earlier = std::ranges::find_if(flow.sizes, [&](const Join<Expr>& size) {
    return second && size.first == first && size.second == second;
  });
  if (earlier != flow.sizes.end()) return earlier->name;
  flow.sizes.push_back({make_size_var(next_name()), first, second});
  return data_symbols_.emplace_back(flow.sizes.back().name);
}

std::vector<Buffer> GraphBuilder::branch(const Expr& condition, const Arm& then_arm,
                                         const Arm& else_arm) {
  const Expr test = plan_condition(condition);
  if (test.op() == Op::Const) return is_true(test) ? then_arm() : else_arm();
  const auto first_inner_id = static_cast<uint64_t>(next_id());
  Control control{{.condition = test}};
  for (const bool taken : {true, false}) {
    const Expr assumption = taken ? test : ~test;
    try {
      control.bodies.push_back(nested(assumption, [&](Graph& body) {
        for (const Buffer& result : taken ? then_arm() : else_arm()) {
          // What an inner branch gives is a kernel's result under another name, and needs no copy.
          if (is_from_branch(graph_.nodes, result) && !contains(body.outputs, result)) {
            body.outputs.push_back(result);
          } else {
            yield(body, result);
          }
        }
      }));
    } catch (const NeedsInputValues&) {
      throw;
    } catch (const Error& error) {
      require(taken ? ~test : test,
              "the branch that this call takes cannot run: " + escape_message(error.what()));
      return taken ? else_arm() : then_arm();
    }
  }
  const std::vector<Buffer>& firsts = control.bodies[0].outputs;
  const std::vector<Buffer>& seconds = control.bodies[1].outputs;
  if (firsts.size() != seconds.size())
    throw ArmsDiffer(
        fmt::format("the branches give {} and {} tensors", firsts.size(), seconds.size()));
  std::vector<Buffer> results;
  for (size_t i = 0; i < firsts.size(); ++i) {
    if (!is_alike(firsts[i], seconds[i])) {
      throw ArmsDiffer(fmt::format("one branch gives {} where the other gives {}",
                                   type_and_shape(firsts[i]), type_and_shape(seconds[i])));
    }
    Exprs shape = firsts[i]->shape;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] != seconds[i]->shape[dim] || shape[dim]->newest_var > first_inner_id)
        shape[dim] = joined_size(control.flow, shape[dim], seconds[i]->shape[dim]);
    }
    results.emplace_back(next_name(), firsts[i]->type, shape);
    control.flow.tensors.push_back({results.back(), firsts[i], seconds[i]});
  }
  graph_.nodes.push_back(Node::make({origin_}, std::move(control)));
  return results;
}

void GraphBuilder::add_stack(Control& control, const Buffer& part, uint64_t first_inner_id) {
  checked_shape(concat({control.sure_count}, part->shape));
  Exprs shape = part->shape;
  for (Expr& extent : shape) {
    if (extent->newest_var < first_inner_id) continue;
    const Var earlier = joined_size(control.flow, 0, extent);
    require(eq(control.counter, 0) | eq(earlier, extent),
            "a scan output must keep its shape, but an extent of {} became {}", {earlier, extent});
    extent = earlier;
  }
  const Expr count = control.sure_count.as_int() == 0 ? control.counter : control.sure_count;
  control.stacks.push_back({Buffer(next_name(), part->type, concat({count}, shape)), part});
}

Iteration GraphBuilder::loop(const Expr& count, const Expr& proceed,
                             const std::vector<Buffer>& initial, const LoopBody& body) {
  Expr limit = simplify(fold(cast(kIndex, count)));
  if (limit->has_data) limit = read_size(limit);
  const Expr starts = plan_condition(proceed);
  const std::string origin = origin_;
  // Shapes are taken to stay as they start, until the body is seen to change them.
  std::set<std::pair<size_t, size_t>> varying;
  // A value that the body hands on unchanged is read from outside, where it may be a constant.
  std::set<size_t> unchanged;
  const auto findings = [&] { return varying.size() + unchanged.size(); };
  Control control;
  for (size_t known = SIZE_MAX; std::exchange(known, findings()) != findings();) {
    const auto first_inner_id = static_cast<uint64_t>(next_id());
    control = {{.is_loop = true}};
    Flow& flow = control.flow;
    std::vector<Exprs> shapes = map(initial, [](const Buffer& value) { return value->shape; });
    for (const auto& [i, dim] : varying) shapes[i][dim] = joined_size(flow, shapes[i][dim], {});
    std::vector<Buffer> carried;
    for (size_t i = 0; i < initial.size(); ++i)
      carried.push_back(unchanged.contains(i) ? initial[i]
                                              : Buffer(next_name(), initial[i]->type, shapes[i]));
    control.counter = joined_size(flow, 0, {});
    flow.sizes.back().second = control.counter + 1;
    flow.condition = lt(control.counter, limit);
    control.bodies.push_back(nested(simplify(flow.condition), [&](Graph& inner) {
      const Iteration next = body(control.counter, carried);
      origin_ = origin;
      find_varying(carried, next.carried, *this, varying);
      std::vector<size_t> same;
      // What was seen while a shape was wrongly taken as fixed may not hold.
      for (size_t i = 0; i < carried.size() && findings() == known; ++i) {
        if (next.carried[i] == carried[i]) same.push_back(i);
      }
      unchanged.insert(same.begin(), same.end());
      if (findings() != known) return;
      for (size_t i = 0; i < carried.size(); ++i) {
        if (!unchanged.contains(i))
          flow.tensors.push_back({carried[i], initial[i], yield(inner, next.carried[i])});
      }
      auto size = flow.sizes.begin();
      for (const auto& [i, dim] : varying) (size++)->second = next.carried[i]->shape[dim];
      const Expr goes_on = plan_condition(next.proceed);
      const bool is_sure = is_true(starts) && is_true(goes_on);
      if (!is_sure)
        flow.condition =
            flow.condition & lt(0, joined_size(flow, cast(kIndex, starts), cast(kIndex, goes_on)));
      control.sure_count = is_sure ? Analyzer().simplify(maximum(limit, 0)) : 0;
      for (const Buffer& part : next.stacked) {
        // A stack that never moves can hold the carried value too.
        const bool is_shared = is_sure && contains(inner.outputs, part) &&
                               !contains(map(control.stacks, std::mem_fn(&Stack::part)), part);
        add_stack(control, is_shared ? part : yield(inner, part), first_inner_id);
      }
    }));
  }
  Iteration results{initial, map(control.stacks, std::mem_fn(&Stack::whole))};
  auto changed = control.flow.tensors.begin();
  for (size_t i = 0; i < initial.size(); ++i) {
    if (!unchanged.contains(i)) results.carried[i] = (changed++)->name;
  }
  graph_.nodes.push_back(Node::make({origin_}, std::move(control)));
  return results;
}

}  // namespace tw

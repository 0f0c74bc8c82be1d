#include "compile/module.h"

#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/stage_marks.h"
#include "plan/arguments.h"
#include "plan/memory.h"

namespace tw {
namespace {

Expr count_flops(const Stmt& body) {
  Expr total = 0;
  for (const Stmt& stmt : blocks_in(body)) {
    const Block& block = *stmt.as<Block>();
    const std::optional<Stage> stage = match_stage(block);
    if (stage && stage->reduction)
      total = total + product(axis_extents(block.axes)) *
                          (stage->reduction->fused || is_product_sum(*stage) ? 2 : 1);
  }
  return total;
}

bool binds_any(const Step& step, const std::vector<Var>& symbols) {
  if (const auto* size = std::get_if<ComputeSize>(&step.form)) return contains(symbols, size->var);
  const auto* control = std::get_if<ControlStep>(&step.form);
  return control != nullptr &&
         std::ranges::any_of(control->flow.sizes,
                             [&](const Join<Expr>& size) { return contains(symbols, size.name); });
}

/// What comes after a guess may hold only if the guess does.
bool makes_guess(const Step& step) {
  if (const auto* check = std::get_if<Check>(&step.form)) return check->guess.has_value();
  const auto* control = std::get_if<ControlStep>(&step.form);
  return control != nullptr && std::ranges::any_of(control->bodies, [](const auto& body) {
           return std::ranges::any_of(body, makes_guess);
         });
}

/// Adds a step on sizes as early as they allow, so that checks come before any memory is set aside.
void add_size_step(std::vector<Step>& steps, Step step, const Exprs& exprs) {
  std::vector<Var> symbols;
  for (const Expr& e : exprs) symbols = concat(std::move(symbols), vars_in(e));
  auto where = steps.end();
  if (buffers_of(step).empty()) {
    while (where != steps.begin() && !binds_any(where[-1], symbols) && !makes_guess(where[-1]))
      --where;
    where = std::find_if(where, steps.end(), [](const Step& other) {
      return !std::holds_alternative<ComputeSize>(other.form) &&
             !std::holds_alternative<Check>(other.form);
    });
  }
  steps.insert(where, std::move(step));
}

class ModuleBuilder {
 public:
  ModuleBuilder(const Graph& graph, const Target& target)
      : root_(graph),
        graph_(flatten_bodies(graph)),
        readers_(find_readers(graph)),
        module_{target, {graph.inputs, graph.outputs}} {}

  Module build(KernelSet set) && {
    module_.kernels = std::move(set.kernels);
    calls_ = std::move(set.calls);
    runs_once_ = find_constant_nodes(graph_);
    for (size_t i = 0; i < root_.outputs.size(); ++i)
      homes_[root_.outputs[i]] = {{Place{root_.outputs[i], Home::Output, static_cast<int64_t>(i)}}};
    run_steps_ = steps_of(root_);
    place_constants();
    module_.prepare = assign_memory({concat(prepare_places_, prepare_steps_)});
    module_.run = assign_memory(
        {concat(concat(bind_inputs(graph_.inputs, graph_.scalars), run_places_), run_steps_)});
    return std::move(module_);
  }

 private:
  std::vector<Step> steps_of(const Graph& graph) {
    std::vector<Step> steps;
    for (const Node& node : graph.nodes) {
      const bool runs_once = runs_once_[next_node_];
      NodeCalls& calls = calls_[next_node_++];
      if (const auto* size = std::get_if<ComputeSize>(&node.work)) {
        add_size_step(steps, {*size}, {size->value});
        if (loads_in(size->value).empty())
          formulas_[size->var] = substitute(size->value, formulas_);
      } else if (const auto* check = std::get_if<Check>(&node.work)) {
        add_size_step(runs_once ? prepare_steps_ : steps, {*check},
                      concat({check->condition}, check->values));
      } else if (const auto* control = std::get_if<Control>(&node.work)) {
        add_control(steps, *control);
      } else if (runs_once) {
        add_prepare_call(*calls.main, node.outputs);
      } else {
        if (calls.setup) add_setup(*calls.setup, *calls.main);
        add_run_call(steps, node, *calls.main);
      }
    }
    return steps;
  }

  /// What outlives an iteration gets regions of its own, so that the body writes it in place.
  void add_control(std::vector<Step>& steps, const Control& control) {
    std::vector<Step> after;
    for (const auto& [whole, part] : control.stacks) {
      const int64_t region = next_region_++;
      const Expr count = maximum(control.sure_count, control.counter + 1);
      homes_[part] = {{Reserve{region, count * byte_size(part)}},
                      {Place{part, Home::Arena, region, control.counter * byte_size(part)}}};
      after.push_back({Reserve{region, 0}});
      after.push_back({Place{whole, Home::Arena, region}});
    }
    for (const Join<Buffer>& tensor : control.flow.tensors) {
      if (!control.flow.is_loop || homes_.contains(tensor.second)) continue;
      homes_[tensor.second] = {
          {Reserve{next_region_, byte_size(tensor.second), control.counter % 2}},
          {Place{tensor.second, Home::Arena, next_region_}}};
      next_region_ += 2;
    }
    steps.push_back({ControlStep{
        control.flow, map(control.bodies, [&](const Graph& body) { return steps_of(body); })}});
    steps.insert(steps.end(), after.begin(), after.end());
  }

  void add_prepare_call(const Call& call, const std::vector<Buffer>& results) {
    prepared_.insert(results.begin(), results.end());
    prepare_steps_.push_back({call});
  }

  /// Nodes that share their weights share the packed copy too.
  void add_setup(const Call& setup, Call& main) {
    const auto is_source = [&](const Buffer& buffer) {
      return graph_.constants.contains(buffer) || prepared_.contains(buffer);
    };
    const std::vector<Buffer> results = filter(setup.buffers, std::not_fn(is_source));
    const auto [earlier, is_new] =
        setups_.try_emplace({setup.kernel, filter(setup.buffers, is_source)}, results);
    if (is_new) add_prepare_call(setup, results);
    for (size_t i = 0; i < results.size(); ++i)
      std::ranges::replace(main.buffers, results[i], earlier->second[i]);
  }

  void add_run_call(std::vector<Step>& steps, const Node& node, Call call) {
    const auto housed = [&](const Buffer& value) {
      const auto home = root_.homes.find(value);
      return home != root_.homes.end() ? home->second : value;
    };
    for (const Buffer& output : node.outputs) {
      if (const auto home = homes_.find(housed(output)); home != homes_.end())
        steps.insert(steps.end(), home->second.begin(), home->second.end());
    }
    if (node.edit) allow_in_place(*node.edit, call);
    call.tag = std::ssize(module_.interface.calls);
    const Expr flops = substitute(count_flops(*node.body()), formulas_);
    module_.interface.calls.push_back({call.kernel, node.origins, flops, stage_names_of(call)});
    call.buffers = map(call.buffers, housed);
    steps.push_back({std::move(call)});
  }

  void allow_in_place(const Edit& edit, Call& call) {
    const size_t input = index_of(root_.inputs, edit.original);
    const size_t output = index_of(root_.outputs, edit.result);
    if (module_.target.gpu == nullptr && input < root_.inputs.size() &&
        output < root_.outputs.size() && readers_[edit.original].size() == 1) {
      module_.interface.in_place[output] = input;
      call.edit = edit;
    } else {
      call.scalars = substitute(call.scalars, {{edit.is_in_place, 0}});
    }
  }

  std::vector<std::string> stage_names_of(const Call& call) const {
    const Function& kernel = module_.kernels[call.kernel].lowered.func;
    const std::vector<Buffer> results = stage_results(kernel.body);
    if (results.size() < 2 || module_.target.gpu != nullptr) return {};
    return map(results, [&](const Buffer& result) {
      const size_t position = index_of(kernel.buffer_params(), result);
      return (position < call.buffers.size() ? call.buffers[position] : result)->name;
    });
  }

  static std::set<Buffer> buffers_in(const std::vector<Step>& steps) {
    std::set<Buffer> used;
    for (const Step& step : steps)
      std::ranges::copy(buffers_of(step), std::inserter(used, used.end()));
    return used;
  }

  void place_constants() {
    for (const Buffer& buffer : buffers_in(prepare_steps_)) {
      const auto source = graph_.constants.find(buffer);
      if (source == graph_.constants.end()) continue;
      prepare_places_.push_back({Place{buffer, Home::Input, std::ssize(module_.prepare_inputs)}});
      module_.prepare_inputs.push_back(source->second);
    }
    // In order of use, so that prefetching past the end of one kernel's weights reaches the next.
    std::set<Buffer> placed;
    walk(run_steps_, [&](const Step& step) {
      std::vector<Buffer> used = buffers_of(step);
      std::ranges::sort(
          used, {}, [](const Buffer& buffer) { return std::pair(buffer.size().as_int(), buffer); });
      for (const Buffer& buffer : used) {
        if ((graph_.constants.contains(buffer) || prepared_.contains(buffer)) &&
            placed.insert(buffer).second)
          place_weight(buffer);
      }
    });
  }

  void place_weight(const Buffer& buffer) {
    const Place place{buffer, Home::Weights, 0, module_.weight_bytes};
    run_places_.push_back({place});
    if (prepared_.contains(buffer)) {
      prepare_places_.push_back({place});
    } else {
      module_.copied_weights.emplace_back(module_.weight_bytes, graph_.constants.at(buffer));
    }
    module_.weight_bytes += round_up(byte_size(buffer).as_int().value(), kTensorAlignment);
  }

  const Graph& root_;
  /// The same with its bodies flattened, which numbers the nodes.
  Graph graph_;
  std::map<Buffer, std::vector<size_t>> readers_;
  Module module_;
  std::vector<NodeCalls> calls_;
  /// The computed sizes that follow from the inputs' shapes, in terms of those.
  VarMap formulas_;
  std::vector<bool> runs_once_;
  size_t next_node_ = 0;
  int64_t next_region_ = 0;
  /// The steps that place a value just before it is written.
  std::map<Buffer, std::vector<Step>> homes_;
  /// What the prepare plan computes.
  std::set<Buffer> prepared_;
  std::map<std::pair<size_t, std::vector<Buffer>>, std::vector<Buffer>> setups_;
  std::vector<Step> prepare_places_;
  std::vector<Step> prepare_steps_;
  std::vector<Step> run_places_;
  std::vector<Step> run_steps_;
};

}  // namespace

Module plan_module(const Graph& graph, KernelSet kernels, const Target& target) {
  return ModuleBuilder(graph, target).build(std::move(kernels));
}

}  // namespace tw

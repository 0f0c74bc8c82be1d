#include "driver/module.h"

#include "ir/traverse.h"
#include "ir/usage.h"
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
      total = total + product(axis_extents(block.axes)) * (stage->reduction->fused ? 2 : 1);
  }
  return total;
}

class ModuleBuilder {
 public:
  ModuleBuilder(const Graph& graph, const Target& target)
      : graph_(graph), module_{target, graph.inputs, graph.outputs} {}

  Module build() && {
    KernelSet set = make_kernels(graph_, module_.target);
    module_.kernels = std::move(set.kernels);
    const std::vector<bool> runs_once = find_constant_nodes(graph_);
    for (size_t at = 0; at < graph_.nodes.size(); ++at)
      add_node(graph_.nodes[at], set.calls[at], runs_once[at]);
    place_constants();
    module_.prepare = assign_memory({concat(prepare_places_, prepare_steps_)});
    module_.run = assign_memory({concat(
        concat(concat(bind_inputs(graph_.inputs, graph_.scalars), early_steps_), run_places_),
        run_steps_)});
    return std::move(module_);
  }

 private:
  /// What follows from the inputs' shapes is checked before any memory is set aside.
  bool is_early(const Node& node, const Exprs& exprs) const {
    return node.inputs.empty() &&
           std::ranges::none_of(exprs, [&](const Expr& e) { return uses_any(e, late_symbols_); });
  }

  void add_node(const Node& node, NodeCalls calls, bool runs_once) {
    if (const auto* size = std::get_if<ComputeSize>(&node.work)) {
      const bool early = is_early(node, {size->value});
      (early ? early_steps_ : run_steps_).push_back({*size});
      if (!early) late_symbols_.push_back(size->var);
    } else if (const auto* check = std::get_if<Check>(&node.work)) {
      const bool early = is_early(node, concat({check->condition}, check->values));
      (runs_once ? prepare_steps_ : (early ? early_steps_ : run_steps_)).push_back({*check});
    } else if (runs_once) {
      add_prepare_call(*calls.main, node.outputs);
    } else {
      if (calls.setup) add_setup(*calls.setup, *calls.main);
      add_run_call(node, *calls.main);
    }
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

  void add_run_call(const Node& node, Call call) {
    for (const Buffer& output : node.outputs) {
      const size_t index = index_of(graph_.outputs, output);
      if (index < graph_.outputs.size())
        run_steps_.push_back({Place{output, Home::Output, static_cast<int64_t>(index)}});
    }
    call.tag = std::ssize(module_.calls);
    module_.calls.push_back({call.kernel, node.origins, count_flops(*node.body())});
    run_steps_.push_back({std::move(call)});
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
    for (const Step& step : run_steps_) {
      std::vector<Buffer> used = buffers_of(step);
      std::ranges::stable_sort(used, {},
                               [](const Buffer& buffer) { return buffer.size().as_int(); });
      for (const Buffer& buffer : used) {
        if ((graph_.constants.contains(buffer) || prepared_.contains(buffer)) &&
            placed.insert(buffer).second)
          place_weight(buffer);
      }
    }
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

  const Graph& graph_;
  Module module_;
  std::vector<Var> late_symbols_;
  /// What the prepare plan computes.
  std::set<Buffer> prepared_;
  std::map<std::pair<size_t, std::vector<Buffer>>, std::vector<Buffer>> setups_;
  std::vector<Step> prepare_places_;
  std::vector<Step> prepare_steps_;
  std::vector<Step> early_steps_;
  std::vector<Step> run_places_;
  std::vector<Step> run_steps_;
};

}  // namespace

Module build_module(const Graph& graph, const Target& target) {
  return ModuleBuilder(graph, target).build();
}

}  // namespace tw

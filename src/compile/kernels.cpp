#include "compile/kernels.h"

#include "compile/constant_work.h"
#include "compile/open_sizes.h"
#include "ir/equality.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/lower_gpu.h"
#include "rules/rules.h"
#include "runtime/cpus.h"
#include "support/error.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace tw {
namespace {

/// What equal nodes have in common.
struct Pattern {
  Function source;
  std::vector<bool> is_constant;
  bool is_scheduled = false;
  std::string origin;
  /// Null also for work on constants, which the CPU does.
  const Gpu* gpu = nullptr;
  bool is_procedure = false;

  std::optional<ModuleKernel> setup;
  std::optional<ModuleKernel> main;
  size_t first_kernel = 0;
};

PlainSizes function_of(const Node& node) {
  const std::vector<Buffer> buffers = concat(node.inputs, node.outputs);
  const Function func{"kernel", {buffers.begin(), buffers.end()}, *node.body()};
  return node.is_opaque() ? PlainSizes{func}
                          : name_open_sizes(func, node.is_fused ? buffers_allocated(func.body)
                                                                : std::vector<Buffer>());
}

void schedule_and_lower(Pattern& pattern, Target target, const TunedSettings& tuned) {
  target.gpu = pattern.gpu;
  std::vector<Buffer> constants;
  for (size_t i = 0; i < pattern.is_constant.size(); ++i) {
    if (pattern.is_constant[i]) constants.push_back(std::get<Buffer>(pattern.source.params[i]));
  }
  const KernelProblem problem{pattern.source, constants};
  const auto found = tuned.empty() ? tuned.end() : tuned.find(problem.key());
  const Choices choices = with_settings({}, found != tuned.end() ? found->second : Settings());
  in_context("in " + pattern.origin, [&] {
    AutoSchedule chosen = pattern.is_scheduled
                              ? AutoSchedule{Schedule(pattern.source), {}}
                              : auto_schedule(pattern.source, target, constants, choices);
    if (found != tuned.end() && !found->second.empty())
      chosen.log.chose("tuned", to_text(found->second));
    const SplitFunction parts = split_constant_work(chosen.sch.func(), constants);
    if (parts.setup) {
      pattern.setup = {*parts.setup, lower(*parts.setup)};
      constants = concat(constants, buffers_written(parts.setup->body));
    }
    pattern.main = {parts.main,
                    target.gpu != nullptr ? lower_for_gpu(parts.main, *target.gpu, constants)
                                          : lower(parts.main),
                    chosen.log,
                    pattern.is_scheduled,
                    pattern.is_procedure,
                    problem};
  });
}

/// Calls a pattern's kernels with the buffers and sizes of one of its nodes.
class Instance {
 public:
  Instance(const Function& pattern, const Node& node, const PlainSizes& own)
      : sizes_(zip_vars(symbols(pattern), substitute(symbols(own.func), own.values))) {
    const std::vector<Buffer> arguments = concat(node.inputs, node.outputs);
    for (size_t i = 0; i < arguments.size(); ++i)
      buffers_[std::get<Buffer>(pattern.params[i])] = arguments[i];
  }

  Call call(const ModuleKernel& kernel, size_t position) {
    const auto own = [&](const Buffer& buffer) {
      return buffers_.try_emplace(buffer, buffer.reshaped(substitute(buffer->shape, sizes_)))
          .first->second;
    };
    return {position,
            map(concat(kernel.scheduled.buffer_params(), kernel.lowered.temporaries), own),
            substitute(symbols(kernel.scheduled), sizes_)};
  }

 private:
  VarMap sizes_;
  std::map<Buffer, Buffer> buffers_;
};

}  // namespace

std::string KernelProblem::key() const {
  std::string text = fmt::format("{:x}", structural_hash(source));
  for (const Buffer& param : source.buffer_params()) text += contains(constants, param) ? 'c' : 'v';
  for (const Var& size : symbols(source)) text += fmt::format("-{}", size->guess);
  return text;
}

KernelSet make_kernels(const Graph& nested, const Target& target, const TunedSettings& tuned) {
  const Graph graph = flatten_bodies(nested);
  const std::set<Buffer> constants = find_constant_values(graph);
  const std::vector<bool> runs_once = find_constant_nodes(graph);
  std::vector<Pattern> patterns;
  std::map<uint64_t, std::vector<size_t>> by_hash;
  std::map<size_t, size_t> pattern_of;
  std::map<size_t, PlainSizes> functions;
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    const Node& node = graph.nodes[at];
    if (node.body() == nullptr) continue;
    const auto is_constant = [&](const Buffer& input) {
      return !runs_once[at] && constants.contains(input);
    };
    functions[at] = function_of(node);
    Pattern own{functions[at].func, map(node.inputs, is_constant),        node.is_scheduled,
                join(node.origins), runs_once[at] ? nullptr : target.gpu, node.is_procedure};
    std::vector<size_t>& similar = by_hash[structural_hash(own.source)];
    const auto equal = std::ranges::find_if(similar, [&](size_t index) {
      const Pattern& other = patterns[index];
      return other.is_constant == own.is_constant && other.is_scheduled == own.is_scheduled &&
             other.gpu == own.gpu && structural_equal(other.source, own.source);
    });
    pattern_of[at] = equal != similar.end() ? *equal : similar.emplace_back(patterns.size());
    if (pattern_of[at] == patterns.size()) patterns.push_back(std::move(own));
  }
  parallel_for(patterns.size(), static_cast<int>(tw_available_cpus()), [&](size_t index) {
    report_progress("scheduling kernels", index, patterns.size());
    schedule_and_lower(patterns[index], target, tuned);
  });

  KernelSet set{{}, std::vector<NodeCalls>(graph.nodes.size())};
  for (Pattern& pattern : patterns) {
    pattern.first_kernel = set.kernels.size();
    set.kernels.push_back(pattern.main.value());
    if (pattern.setup) set.kernels.push_back(*pattern.setup);
  }
  for (const auto& [at, index] : pattern_of) {
    const Pattern& pattern = patterns[index];
    Instance instance(pattern.source, graph.nodes[at], functions.at(at));
    set.calls[at].main = instance.call(*pattern.main, pattern.first_kernel);
    if (pattern.setup)
      set.calls[at].setup = instance.call(*pattern.setup, pattern.first_kernel + 1);
  }
  return set;
}

}  // namespace tw

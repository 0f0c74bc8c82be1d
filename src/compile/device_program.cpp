#include "compile/device_program.h"

#include <set>
#include <utility>

#include "arith/scope.h"
#include "codegen/source/source.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "plan/arguments.h"
#include "plan/memory.h"
#include "support/error.h"

namespace tw {
namespace {

/// Replaces each call by the launches of its kernel.
class CallExpander {
 public:
  explicit CallExpander(const Module& module) : module_(module) {}

  std::vector<Step> expand(const std::vector<Step>& steps) {
    Output out;
    for (Step step : steps) {
      if (const auto* call = std::get_if<Call>(&step.form)) {
        add_call(*call, out);
        continue;
      }
      if (auto* control = std::get_if<ControlStep>(&step.form)) {
        for (std::vector<Step>& body : control->bodies) body = expand(body);
      }
      out.steps.push_back(std::move(step));
    }
    return out.steps;
  }

  std::vector<SourceKernel> kernels;
  /// For weights that are bound in parts: those, by their first elements.
  std::map<Buffer, std::map<int64_t, Buffer>> parts;

 private:
  struct Output {
    std::vector<Step> steps;
    std::set<Expr> checked;
  };

  /// What a call passes for its kernel's parameters.
  struct Arguments {
    const Call& call;
    std::map<Buffer, Buffer> buffers;
    VarMap scalars;
  };

  void add_call(const Call& call, Output& out) {
    const Function& func = module_.kernels[call.kernel].lowered.func;
    Arguments given{call};
    for (const Param& param : func.params) {
      if (const auto* buffer = std::get_if<Buffer>(&param)) {
        given.buffers.emplace(*buffer, call.buffers.at(given.buffers.size()));
      } else {
        given.scalars.emplace(std::get<Var>(param), call.scalars.at(given.scalars.size()));
      }
    }
    for (const auto& [part, place] : module_.kernels[call.kernel].lowered.parts) {
      given.buffers[part] = parts[given.buffers.at(place.whole)]
                                .try_emplace(place.first, part.reshaped(part->shape))
                                .first->second;
    }
    add_host_code(func.body, given, out);
  }

  void add_host_code(const Stmt& stmt, const Arguments& given, Output& out) {
    const auto body_of = [&](const Stmt& inner) {
      Output body;
      if (inner) add_host_code(inner, given, body);
      return body.steps;
    };
    if (const Block* block = stmt.as<Block>()) {
      add_launch(*block, given, out);
    } else if (const For* loop = stmt.as<For>()) {
      const Flow flow{true,
                      lt(loop->var, substitute(loop->range.extent, given.scalars)),
                      {{loop->var, 0, loop->var + 1}}};
      out.steps.push_back({ControlStep{flow, {body_of(loop->body)}}});
    } else if (const If* branch = stmt.as<If>()) {
      const Flow flow{false, substitute(branch->condition, given.scalars)};
      out.steps.push_back(
          {ControlStep{flow, {body_of(branch->then_case), body_of(branch->else_case)}}});
    } else {
      for (const Stmt& part : stmt.as<Seq>()->stmts) add_host_code(part, given, out);
    }
  }

  void add_launch(const Block& block, const Arguments& given, Output& out) {
    const std::vector<std::string>& origins =
        module_.interface.calls[static_cast<size_t>(given.call.tag)].origins;
    const auto [entry, is_new] = positions_.try_emplace(&block, kernels.size());
    if (is_new)
      add_kernel(block, origins,
                 module_.kernels[given.call.kernel].lowered.func.body.as<Block>() == nullptr);
    const SourceKernel& kernel = kernels[entry->second];
    const Launch& launch = kernel.launch;

    const auto require = [&](const Expr& raw, int64_t most, std::string_view what) {
      const Expr value = substitute(raw, given.scalars);
      if (Analyzer().prove(le(value, most)) || !out.checked.insert(le(value, most)).second) return;
      out.steps.push_back({Check{
          le(value, most),
          fmt::format("in {}: at these sizes {} {{}}, but may be {} at most. {}",
                      escape_message(join(origins)), what, most,
                      most == INT32_MAX ? "Sizes that are fixed when it is compiled can be larger"
                                        : "Use smaller ones"),
          {value}}});
    };
    for (const Expr& bound : kernel.index_type == kInt32 ? bounds_[entry->second] : Exprs())
      require(bound, INT32_MAX, "an index could reach");
    for (size_t axis = 0; axis < 3; ++axis)
      require(launch.blocks[axis], module_.target.gpu->max_grid.at(axis),
              "a row of blocks has the length");

    const Exprs scalars = concat(launch.scalars, {launch.blocks.begin(), launch.blocks.end()});
    out.steps.push_back(
        {Call{entry->second,
              map(launch.buffers, [&](const Buffer& each) { return given.buffers.at(each); }),
              substitute(scalars, given.scalars), given.call.tag}});
  }

  void add_kernel(const Block& block, const std::vector<std::string>& origins, bool has_siblings) {
    std::string name = origins.empty() ? block.name : origins[0];
    if (has_siblings && !name.ends_with(block.name)) name += "_" + block.name;
    SourceKernel& kernel = kernels.emplace_back(SourceKernel{name, join(origins), Launch(block)});
    for (const Expr& bound : bounds_.emplace_back(kernel.launch.index_bounds())) {
      if (bound.as_int() > INT32_MAX) kernel.index_type = kInt64;
    }
  }

  const Module& module_;
  std::map<const Block*, size_t> positions_;
  std::vector<Exprs> bounds_;
};

/// The whole stays only if something still uses it.
std::vector<Step> place_parts(const std::vector<Step>& steps,
                              const std::map<Buffer, std::map<int64_t, Buffer>>& parts) {
  std::set<Buffer> used;
  for (const Step& step : steps) {
    if (!std::holds_alternative<Place>(step.form))
      std::ranges::copy(buffers_of(step), std::inserter(used, used.end()));
  }
  std::vector<Step> result;
  for (const Step& step : steps) {
    const auto* place = std::get_if<Place>(&step.form);
    const auto found = place != nullptr ? parts.find(place->buffer) : parts.end();
    if (found == parts.end() || used.contains(place->buffer)) result.push_back(step);
    if (found == parts.end()) continue;
    for (const auto& [first, part] : found->second)
      result.push_back({Place{part, Home::Weights, 0, place->offset + first * part->type.bytes()}});
  }
  return result;
}

/// Gives each slot of a region an allocation of its own, since WebGPU and OpenCL bind whole buffers
/// best. The sizes follow from the tensors.
class RegionSplitter {
 public:
  std::vector<Step> split(const std::vector<Step>& steps) {
    std::vector<Step> result;
    // The steps so far that reserve for the current run of places.
    std::map<int64_t, size_t> reserved;
    for (Step step : steps) {
      auto* place = std::get_if<Place>(&step.form);
      if (place == nullptr) reserved.clear();
      if (const auto* reserve = std::get_if<Reserve>(&step.form)) {
        turns_[reserve->region] = reserve->turn;
        continue;
      }
      if (auto* control = std::get_if<ControlStep>(&step.form)) {
        for (const Join<Expr>& size : control->flow.sizes) counters_.push_back(size.name);
        for (std::vector<Step>& body : control->bodies) body = split(body);
      }
      if (place != nullptr && place->home == Home::Arena) {
        const Expr turn = turns_.at(place->index);
        const Expr slot = uses_any(place->offset, counters_) ? 0 : std::exchange(place->offset, 0);
        place->index =
            regions_.try_emplace({place->index, slot}, 2 * std::ssize(regions_)).first->second;
        // A tensor of a branch that is not taken may have any size.
        const Expr end = Analyzer().simplify(maximum(place->offset + byte_size(place->buffer), 0));
        const auto [entry, is_new] = reserved.try_emplace(place->index, result.size());
        if (is_new) result.push_back({Reserve{place->index, end, turn}});
        Expr& bytes = std::get<Reserve>(result[entry->second].form).bytes;
        bytes = Analyzer().simplify(maximum(bytes, end));
      }
      result.push_back(std::move(step));
    }
    return result;
  }

 private:
  std::map<std::pair<int64_t, Expr>, int64_t> regions_;
  std::map<int64_t, Expr> turns_;
  std::vector<Var> counters_;
};

Exprs exprs_of(const Step& step) {
  return std::visit(
      Cases{[](const ReadExtent&) { return Exprs(); },
            [](const ComputeSize& size) { return Exprs{size.value}; },
            [](const Check& check) { return concat(check.values, {check.condition}); },
            [](const Reserve& reserve) { return Exprs{reserve.bytes, reserve.turn}; },
            [](const Place& place) { return concat(place.buffer->shape, {place.offset}); },
            [](const Call& call) { return call.scalars; },
            [](const ControlStep& control) {
              Exprs exprs = {control.flow.condition};
              for (const Join<Expr>& size : control.flow.sizes)
                exprs.insert(exprs.end(), {size.first, size.second});
              return exprs;
            }},
      step.form);
}

/// Drops the sizes that only the old layout needed. `needed` has those that later steps use.
std::vector<Step> without_dead_sizes(const std::vector<Step>& steps, std::set<Var>& needed) {
  std::vector<Step> kept;
  for (size_t i = steps.size(); i-- > 0;) {
    Step step = steps[i];
    const auto* size = std::get_if<ComputeSize>(&step.form);
    if (size != nullptr && !needed.contains(size->var)) continue;
    for (const Expr& e : exprs_of(step))
      std::ranges::copy(vars_in(e), std::inserter(needed, needed.end()));
    if (auto* control = std::get_if<ControlStep>(&step.form)) {
      for (std::vector<Step>& body : control->bodies) body = without_dead_sizes(body, needed);
    }
    kept.push_back(std::move(step));
  }
  std::ranges::reverse(kept);
  return kept;
}

bool is_intricate(const SourceKernel& kernel) {
  return has_loop(kernel.launch.body, [](const For& loop) {
    const auto is_steady = [&](const Expr& test) { return !uses(test, loop.var); };
    const auto parts_ways = [&](const Stmt& stmt) {
      return stmt.as<If>() != nullptr &&
             std::ranges::any_of(conjuncts(stmt.as<If>()->condition), is_steady);
    };
    return !find_path(loop.body, is_barrier).empty() && !find_path(loop.body, parts_ways).empty();
  });
}

DeviceKernel describe_launch(const SourceKernel& kernel) {
  const Launch& launch = kernel.launch;
  const auto bind = [&](const Buffer& buffer) {
    return DeviceKernel::Binding{buffer->type, contains(launch.written, buffer)};
  };
  return {kernel.name, launch.threads, map(launch.buffers, bind),
          map(launch.scalars, [&](const Var& scalar) { return kernel.passed_type(scalar); })};
}

}  // namespace

DeviceProgram make_device_program(const Module& module) {
  CallExpander expander(module);
  const std::vector<Step> launches = expander.expand(module.run.steps);
  const std::vector<Step> steps = RegionSplitter().split(place_parts(launches, expander.parts));
  // An input is placed before the sizes in its shape are known.
  std::set<Var> needed;
  for (const Buffer& input : module.interface.inputs)
    std::ranges::copy(vars_in(input.size()), std::inserter(needed, needed.end()));
  // This settles the kernels' names, so it comes first.
  std::string source = write_source(expander.kernels, *module.target.gpu);
  return {std::move(source),
          map(expander.kernels, describe_launch),
          std::ranges::any_of(expander.kernels, is_intricate),
          {without_dead_sizes(steps, needed)}};
}

}  // namespace tw

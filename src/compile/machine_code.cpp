#include "compile/machine_code.h"

#include <set>

#include "program/program.h"
#include "runtime/cpus.h"
#include "support/parallel.h"
#include "support/progress.h"

namespace tw {
namespace {

std::set<size_t> kernels_called(const Plan& plan) {
  std::set<size_t> kernels;
  walk(plan.steps, [&](const Step& step) {
    if (const auto* call = std::get_if<Call>(&step.form)) kernels.insert(call->kernel);
  });
  return kernels;
}

}  // namespace

MachineCode generate_code(const Module& module, CodeForm form, const Target& preparer,
                          const std::string& prefix) {
  std::vector<std::function<std::string()>> jobs;
  const auto add_jobs = [&](const Plan& plan, const std::string& symbol, const Target& target) {
    for (const size_t kernel : kernels_called(plan)) {
      jobs.emplace_back([&, kernel] {
        return generate_kernel(module.kernels[kernel].lowered.func, prefix + kernel_symbol(kernel),
                               target, form);
      });
    }
    jobs.emplace_back([&, symbol] { return generate_plan(plan, symbol, prefix, target, form); });
  };
  if (module.target.gpu == nullptr) add_jobs(module.run, run_symbol(prefix), module.target);
  const size_t run_units = jobs.size();
  add_jobs(module.prepare, prepare_symbol(prefix), preparer);
  std::vector<std::string> units(jobs.size());
  parallel_for(jobs.size(), static_cast<int>(tw_available_cpus()), [&](size_t at) {
    report_progress("generating code", at, jobs.size());
    units[at] = jobs[at]();
  });
  return {slice(units, run_units), slice(units, 0, run_units)};
}

}  // namespace tw

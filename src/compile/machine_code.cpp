#include "compile/machine_code.h"

#include <set>

#include "lower/code_size.h"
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

/// A plan, and the kernels that it calls.
struct Side {
  const Plan& plan;
  std::string symbol;
  const Target& target;
  std::vector<std::string>& units;
  std::map<size_t, KernelCode> kernels;
};

void link_side(const Side& side, CodeForm form) {
  std::map<size_t, std::string> symbols;
  std::set<std::string> seen;
  for (const auto& [position, kernel] : side.kernels) {
    symbols[position] = kernel.symbol;
    if (seen.insert(kernel.symbol).second) side.units.push_back(kernel.code);
  }
  side.units.push_back(generate_plan(side.plan, side.symbol, symbols, side.target, form));
}

}  // namespace

MachineCode generate_code(const Module& module, CodeForm form, const Target& preparer,
                          const std::string& prefix, const CodeCache& cache) {
  MachineCode code;
  std::vector<Side> sides = {{module.prepare, prepare_symbol(prefix), preparer, code.prepare}};
  if (module.target.gpu == nullptr)
    sides.push_back({module.run, run_symbol(prefix), module.target, code.run});
  struct Job {
    size_t position;
    const Target* target;
    KernelCode* result;
    int64_t size;
  };
  std::vector<Job> jobs;
  for (Side& side : sides) {
    for (const size_t position : kernels_called(side.plan))
      jobs.push_back({position, &side.target, &side.kernels[position],
                      code_size(module.kernels[position].lowered.func.body)});
  }
  // The largest come first, so that no thread is left alone with one at the end.
  std::ranges::sort(jobs, std::greater<>(), &Job::size);
  const int threads = static_cast<int>(tw_available_cpus());
  parallel_for(jobs.size(), threads, [&](size_t at) {
    report_progress("generating code", at, jobs.size());
    const Job& job = jobs[at];
    const Function& lowered = module.kernels[job.position].lowered.func;
    const std::string symbol = prefix + kernel_symbol(job.position);
    *job.result = form == CodeForm::Object
                      ? generate_shared_kernel(lowered, prefix, *job.target, cache)
                      : KernelCode{symbol, generate_kernel(lowered, symbol, *job.target, form)};
  });
  parallel_for(sides.size(), threads, [&](size_t at) { link_side(sides[at], form); });
  return code;
}

}  // namespace tw

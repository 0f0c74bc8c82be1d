#include "compile/why.h"

#include <set>

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/audit.h"
#include "lower/code_size.h"
#include "lower/gpu/launch.h"

namespace tw {
namespace {

/// Fewer scalar instructions than this take under a millisecond.
constexpr double kHeavyWork = 2e6;
/// They are a cliff if they outnumber the kernel's vector instructions, and are this share of all
/// that the model runs.
constexpr double kNoticeableShare = 0.2;

/// One thread of a GPU takes a millisecond or more over this many steps.
constexpr double kHeavyOnOneThread = 2e4;
constexpr double kShortLoop = 4;

struct KernelReport {
  size_t position = 0;
  /// The nodes of its first call.
  std::vector<std::string> origins;
  int64_t calls = 0;
  /// For one call.
  Effort effort;
  Buffer most_scalar;
};

std::vector<KernelReport> audit_kernels(const Module& module) {
  std::vector<KernelReport> reports;
  for (const CallInfo& call : module.interface.calls) {
    auto report = std::ranges::find(reports, call.kernel, &KernelReport::position);
    if (report == reports.end()) report = reports.insert(report, {call.kernel, call.origins});
    ++report->calls;
  }
  if (module.target.gpu != nullptr) return reports;
  for (KernelReport& report : reports) {
    double most = -1;
    for (const auto& [buffer, effort] : audit(module.kernels[report.position].lowered.func)) {
      report.effort.on_vectors += effort.on_vectors;
      report.effort.on_scalars += effort.on_scalars;
      report.effort.on_lanes += effort.on_lanes;
      if (effort.one_by_one() > most)
        std::tie(most, report.most_scalar) = std::pair(effort.one_by_one(), buffer);
    }
  }
  return reports;
}

bool is_heavy_and_scalar(const KernelReport& report) {
  const Effort& effort = report.effort;
  return effort.one_by_one() * static_cast<double>(report.calls) >= kHeavyWork &&
         effort.one_by_one() > 2 * effort.on_vectors;
}

std::string reason_for(const ModuleKernel& kernel, const KernelReport& report) {
  for (const Decision& decision : kernel.log.decisions()) {
    if (decision.is_miss && report.most_scalar->name.starts_with(decision.stage))
      return decision.text;
  }
  if (report.effort.on_lanes > report.effort.on_scalars)
    return "its vectors gather or scatter their lanes, since no long axis is contiguous in all its "
           "operands";
  return "no axis is long enough for vectors";
}

/// The stage that a buffer belongs to, which may be its accumulator.
std::string stage_name(const Buffer& buffer) {
  return buffer->name.substr(0, buffer->name.rfind("_local"));
}

/// A step that is refused for several loops is listed once.
std::string describe(const Log& log) {
  std::set<std::string> seen;
  std::string text;
  for (const Decision& decision : log.decisions()) {
    const std::string step =
        decision.is_refusal ? decision.text.substr(0, decision.text.find(':')) : decision.text;
    if (seen.insert(decision.stage + step).second)
      text += fmt::format("  {}: {}\n", decision.stage, decision.text);
  }
  return text;
}

/// The stores that one thread makes. A loop that data ends is taken to be short.
double steps_of_a_thread(const Stmt& stmt) {
  double steps = stmt.as<Store>() != nullptr ? 1 : 0;
  for (const Stmt& child : children(stmt)) steps += steps_of_a_thread(child);
  const For* loop = stmt.as<For>();
  if (loop == nullptr) return steps;
  const Expr& extent = loop->range.extent;
  return steps * (extent->has_data ? kShortLoop : static_cast<double>(estimate(extent)));
}

std::vector<std::string> find_idle_devices(const Module& module) {
  std::vector<std::string> cliffs;
  for (const KernelReport& report : audit_kernels(module)) {
    const ModuleKernel& kernel = module.kernels[report.position];
    const std::function<bool(const Stmt&)> has_one = [&](const Stmt& stmt) {
      if (stmt.as<Block>() == nullptr) return std::ranges::any_of(children(stmt), has_one);
      const Launch launch(*stmt.as<Block>());
      const Expr threads = product(concat(Exprs(launch.blocks.begin(), launch.blocks.end()),
                                          {launch.threads.begin(), launch.threads.end()}));
      return threads.as_int() == 1 && steps_of_a_thread(launch.body) >= kHeavyOnOneThread;
    };
    if (!kernel.is_scheduled && has_one(kernel.lowered.func.body))
      cliffs.push_back(fmt::format(
          "one thread of the GPU does heavy work in {}, since each step may need the one before",
          join(report.origins)));
  }
  return cliffs;
}

}  // namespace

std::string explain(const Module& module) {
  std::string text;
  for (const KernelReport& report : audit_kernels(module)) {
    const ModuleKernel& kernel = module.kernels[report.position];
    text += fmt::format("{}{}: {}\n", kernel_symbol(report.position),
                        report.calls > 1 ? fmt::format(", called {} times", report.calls) : "",
                        report.origins.empty() ? "a copy" : join(report.origins));
    if (kernel.is_scheduled) text += "  compiled as it was written\n";
    text += describe(kernel.log);
    if (module.target.gpu != nullptr) continue;
    const int64_t size = code_size(kernel.lowered.func.body);
    text += fmt::format(
        "  code of {} instructions{}; a call runs about {:.0f} on vectors and {:.0f} on single "
        "elements{}\n",
        size, size > kCodeBudget ? ", over its budget" : "", report.effort.on_vectors,
        report.effort.one_by_one(),
        is_heavy_and_scalar(report) ? ", so it is heavy and scalar" : "");
  }
  for (const std::string& warning : module.interface.warnings) text += "warning: " + warning + "\n";
  return text;
}

std::vector<std::string> find_cliffs(const Module& module) {
  if (module.target.gpu != nullptr) return find_idle_devices(module);
  const std::vector<KernelReport> reports = audit_kernels(module);
  double total = 0;
  for (const KernelReport& each : reports)
    total += (each.effort.on_vectors + each.effort.one_by_one()) * static_cast<double>(each.calls);
  std::vector<std::string> cliffs;
  for (const KernelReport& report : reports) {
    const ModuleKernel& kernel = module.kernels[report.position];
    const double share = report.effort.one_by_one() * static_cast<double>(report.calls) / total;
    if (kernel.is_scheduled || kernel.is_procedure || !is_heavy_and_scalar(report) ||
        share < kNoticeableShare)
      continue;
    cliffs.push_back(fmt::format(
        "about {:.0f}% of the work is done one element at a time, for '{}' in {}: {}", share * 100,
        stage_name(report.most_scalar), join(report.origins), reason_for(kernel, report)));
  }
  return cliffs;
}

}  // namespace tw

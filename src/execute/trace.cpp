#include <nlohmann/json.hpp>

#include "execute/benchmark.h"
#include "plan/plan.h"

namespace tw {

std::string to_trace(const std::vector<Benchmark>& results) {
  using Json = nlohmann::json;
  using Microseconds = std::chrono::duration<double, std::micro>;
  Json events = Json::array();
  const auto add = [&](const std::string& name, auto start, auto end) -> Json& {
    return events.emplace_back(
        Json{{"name", name},
             {"ph", "X"},
             {"pid", 1},
             {"tid", 1},
             {"ts", Microseconds(start - results[0].timelines[0].start).count()},
             {"dur", Microseconds(end - start).count()}});
  };
  for (const Benchmark& result : results) {
    for (const Timeline& run : result.timelines) {
      add(result.workload, run.start, run.end);
      for (size_t i = 0; i < run.points.size(); ++i) {
        const KernelTime& kernel = result.calls[static_cast<size_t>(run.points[i].tag)];
        add(join(kernel.call.origins), run.points[i].time, run.end_of(i))["args"] = {
            {"kernel", kernel_symbol(kernel.call.kernel)}, {"flops", kernel.flops}};
      }
    }
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tw

#include "driver/machine_code.h"

#include "runtime/cpus.h"
#include "support/parallel.h"

namespace tw {

std::vector<std::string> generate_code(const Module& module, CodeForm form) {
  const size_t kernels = module.kernels.size();
  std::vector<std::string> units(kernels + 2);
  parallel_for(units.size(), static_cast<int>(tw_available_cpus()), [&](size_t at) {
    if (at < kernels) {
      units[at] =
          generate_kernel(module.kernels[at].lowered.func, kernel_symbol(at), module.target, form);
    } else {
      const bool is_run = at > kernels;
      units[at] = generate_plan(is_run ? module.run : module.prepare,
                                is_run ? kRunSymbol : kPrepareSymbol, module.target, form);
    }
  });
  return units;
}

}  // namespace tw

#include "graph/index_checks.h"

#include "arith/overruns.h"
#include "ir/printer.h"
#include "plan/arguments.h"

namespace tw {

std::vector<Check> index_checks(const Function& func) {
  return map(find_overruns(func.body), [&](const Overrun& overrun) {
    const Expr& extent = overrun.element->buffer->shape[overrun.dim];
    const std::string start = fmt::format("in '{}', {} leaves its array: axis {} gets the index",
                                          func.name, to_script(overrun.element), overrun.dim);
    if (is_true(overrun.condition)) {
      const bool is_negative = overrun.index.as_int().value_or(0) < 0;
      fail("{} {}, but has an extent of {}{}", start, to_script(overrun.index), to_script(extent),
           is_negative ? ". A negative index does not count from the end" : "");
    }
    return Check{~overrun.condition,
                 escape_message(start) + " {}, but has an extent of {}",
                 {overrun.index, extent}};
  });
}

}  // namespace tw

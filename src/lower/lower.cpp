#include "lower/lower.h"

#include "arith/scope.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {

LoweredKernel lower(const Function& func, const PassObserver& observe) {
  Function current = func;
  const auto show = [&](std::string_view pass) {
    if (observe) observe(pass, current);
  };
  const auto run = [&](std::string_view pass, const Stmt& body) {
    current.body = body;
    show(pass);
  };
  // Symbols become parameters now, since a pass may drop the last use of one.
  current.params.clear();
  for (const Buffer& buffer : func.buffer_params()) current.params.emplace_back(buffer);
  for (const Var& var : symbols(func)) current.params.emplace_back(var);

  // While an axis is still one variable, its digits add up again: [m // w, m % w] becomes [m].
  current = flatten_buffers(current, current.buffer_params());
  run("flatten_parameters", simplify(current.body));
  run("state_needed_sizes", state_needed_sizes(current.body));
  run("remove_blocks", simplify(remove_blocks(current.body)));
  run("skip_masked_tiles", skip_masked_tiles(current.body));
  run("fill_vectors", fill_vectors(current.body));
  run("compact_buffers", compact_buffers(current.body));
  current = flatten_buffers(current, buffers_allocated(current.body));
  run("flatten_temporaries", simplify(current.body));
  run("shorten_loops", shorten_loops(current.body));
  run("peel_tails", peel_tails(current.body));
  run("hoist_guards", hoist_guards(current.body));
  run("insert_prefetches", insert_prefetches(current.body));
  run("split_loops", split_loops(current.body));
  run("unroll_loops", simplify(unroll_loops(current.body)));
  run("vectorize_loops", vectorize_loops(current.body));
  LoweredKernel kernel = hoist_temporaries(current);
  current = kernel.func;
  show("hoist_temporaries");
  return kernel;
}

}  // namespace tw

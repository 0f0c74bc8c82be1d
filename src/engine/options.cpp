#include "engine/options.h"

#include "runtime/cpus.h"
#include "support/error.h"

namespace tw {

Target make_target(const Options& options) {
  const int64_t threads = options.threads ? *options.threads : tw_available_cpus();
  if (threads < 1 || threads > kTwMaxThreads)
    fail("the number of threads must be from 1 to {}, but is {}", kTwMaxThreads, threads);
  Target target = Target::named(options.target);
  // Threads in a browser need headers that few sites can send.
  target.threads = target.architecture == Architecture::Wasm ? 1 : static_cast<int>(threads);
  return target;
}

}  // namespace tw

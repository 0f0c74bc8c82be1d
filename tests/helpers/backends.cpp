#include "helpers/backends.h"

#include "helpers/compiled.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verifier.h"
#include "lower/lower.h"

namespace tw::testing {
namespace {

/// Runs a partly lowered function on the arguments of the original.
void interpret_lowered(const Function& lowered, const Arguments& arguments, const Sizes& sizes) {
  std::vector<Tensor> arrays;
  for (const Argument& argument : arguments) {
    if (const auto* tensor = std::get_if<Tensor>(&argument)) arrays.push_back(*tensor);
  }
  // Hoisted temporaries become allocations again, so that a read before a write is caught.
  const std::vector<Buffer> buffers = lowered.buffer_params();
  Function func{lowered.name, {}, make_stmt(Seq{slice(buffers, arrays.size()), {lowered.body}})};
  Arguments own;
  for (size_t i = 0; i < arrays.size(); ++i) {
    func.params.emplace_back(buffers[i]);
    own.emplace_back(buffers[i].rank() == 1 ? arrays[i].reshaped({arrays[i].size()}) : arrays[i]);
  }
  verify(lowered);
  interpret(func, own, sizes);
}

bool has_parallel_loop(const Function& func) {
  bool found = false;
  walk(func.body, [&](const Stmt& stmt) {
    found |= stmt.as<For>() != nullptr && stmt.as<For>()->kind == LoopKind::Parallel;
  });
  return found;
}

}  // namespace

::testing::AssertionResult lowers_correctly(const Function& scheduled, const Verdict& verdict) {
  Function before = scheduled;
  const auto check = [&](std::string_view pass, const Function& after) {
    if (after.body == before.body) return;
    try {
      const ::testing::AssertionResult result = verdict.check(
          [&](const Arguments& args) { interpret_lowered(after, args, verdict.sizes()); });
      if (!result) fail("{}", result.message());
    } catch (const Error& error) {
      fail("after {}: {}\n{}", pass, error.what(), to_script(after));
    }
    before = after;
  };
  try {
    lower(scheduled, check);
  } catch (const Error& error) {
    return ::testing::AssertionFailure() << error.what() << "\nfrom\n" << to_script(before);
  }
  return ::testing::AssertionSuccess();
}

void run_compiled(const Function& scheduled, const Arguments& arguments, int threads) {
  Target target = Target::named("cpu");
  target.threads = threads;
  CompiledFunction(scheduled, target, {.is_scheduled = true})(arguments);
}

::testing::AssertionResult compiles_correctly(const Function& scheduled, const Verdict& verdict) {
  for (const int threads : {1, 3}) {
    if (threads > 1 && !has_parallel_loop(scheduled)) break;
    try {
      const ::testing::AssertionResult result =
          verdict.check([&](const Arguments& args) { run_compiled(scheduled, args, threads); });
      if (!result) fail("{}", result.message());
    } catch (const Error& error) {
      return ::testing::AssertionFailure() << fmt::format(
                 "compiled for {} threads: {}\n{}", threads, error.what(), to_script(scheduled));
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tw::testing

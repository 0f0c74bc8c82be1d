#pragma once

// The one facade: what the command line, Python and C++ can do with any source. The faces reach the
// layers below only through this header, so it also brings in the plain types that they convert.

#include "compile/show.h"
#include "engine/export_source.h"
#include "engine/fx_source.h"
#include "engine/kernel_source.h"
#include "engine/onnx_source.h"
#include "engine/ports.h"
#include "engine/tuner.h"
#include "execute/gpu/device_model.h"
#include "execute/host.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "runtime/float_mode.h"
#include "script/parser.h"
#include "support/npy.h"
#include "support/progress.h"
#include "support/text.h"

namespace tw {

/// The only place where a path's kind is decided. A folder is an export. A file that starts with
/// GGUF's mark or ends in ".gguf" is a language model, one that ends in ".py" a kernel, and any
/// other an ONNX model. The case of an ending does not matter.
SourceKind kind_of(const std::string& path);

/// Language models are built on the engine, so their opener comes from above:
/// `llm::open_checkpoint`.
using Opener = SourcePtr (*)(const std::string& path);
/// `function` chooses among the kernels of a file.
SourcePtr open(const std::string& path, Opener open_language_model,
               const std::string& function = "");

/// A model that runs, and what it was made from: enough to export it, or to make it again
/// elsewhere.
struct Compiled {
  SourcePtr source;
  Options options;
  std::shared_ptr<const Model> model;
};

Report check(const Source& source, const Options& options);
Compiled compile(const SourcePtr& source, const Options& options);
/// `stage` is one of `stage_names`. By default it is the graph, or for a GPU the source.
std::string show(const Source& source, const Options& options, std::string_view stage);
/// `show`, for the code in a GPU's language, or for this CPU as "llvm" or "asm".
std::string emit(const Source& source, const std::string& language);

/// One call. The outputs of a kernel are among the results, and start as zeros unless given.
std::vector<NamedTensor> run(const Compiled& compiled, const GivenArguments& given);
/// One result for a model or a kernel. A language model has one for a prompt, one for generation.
/// If there is a `trace_file`, it gets their timelines.
std::vector<Benchmark> bench(const Compiled& compiled, const GivenArguments& given,
                             const BenchOptions& options, const std::string& trace_file);

struct ExportOptions {
  /// By default, the one in the options.
  std::vector<std::string> targets;
  /// What the files and functions are called after. By default, the source's name.
  std::string name;
};

void export_to(const Source& source, const Options& options, const std::string& folder,
               const ExportOptions& how);

/// Fails for a language model, whose calls depend on a session's state.
void require_stateless(const Source& source);

}  // namespace tw

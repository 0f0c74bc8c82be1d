#pragma once

#include "compile/pipeline.h"
#include "engine/arguments.h"
#include "engine/options.h"
#include "engine/report.h"
#include "execute/benchmark.h"
#include "export/export.h"
#include "support/digest.h"

namespace tw {

enum class SourceKind : std::uint8_t { Model, Kernel, LanguageModel, Export };

/// Something that can be compiled. The verbs of engine.h work on whatever implements this.
class Source : public std::enable_shared_from_this<Source> {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual SourceKind kind() const = 0;
  /// That of the file, without its ending, or of the kernel. It may be empty.
  virtual std::string name() const = 0;
  /// Goes on after a blocker, and compiles nothing.
  virtual Report check(const Options& options) const = 0;
  /// As it is before the passes.
  virtual Graph graph(const Options& options) const = 0;
  /// Stands for all that the graph depends on. A source without one is not kept in the cache.
  virtual std::optional<Digest> digest(const Options& options) const;
  /// For a kernel, or the export of one.
  virtual const Prototype* prototype() const { return nullptr; }
  /// Adds to `content`, which has its targets. By default, only the graph.
  virtual void add_to_export(ExportContent& content, const Options& options) const;
  /// Fails if an input or an output holds strings.
  virtual void require_numbers() const {}

  /// By default, the graph compiled.
  virtual std::shared_ptr<const Model> load(const Options& options) const;
  /// By default, calls of `model` on the given arguments, and on made-up ones for the rest.
  virtual std::vector<Benchmark> bench(const std::shared_ptr<const Model>& model,
                                       const Options& options, const GivenArguments& given,
                                       const BenchOptions& how) const;

  /// The passes leave a kernel as it was written.
  BuildOptions build_options(const Options& options) const;
};

using SourcePtr = std::shared_ptr<const Source>;

Digest digest_of_tensor(const Tensor& value);

/// Compiles the graph that `import` gives, unless the cache has it under `digest`, and makes the
/// program ready to run. A target that cannot run here is reported before any work is done.
std::shared_ptr<const Model> load_graph(const std::function<Graph()>& import, const Target& target,
                                        const BuildOptions& options = {},
                                        const std::optional<Digest>& digest = {});

}  // namespace tw

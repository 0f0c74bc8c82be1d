#pragma once

#include "engine/source.h"
#include "export/load.h"

namespace tw {

/// An exported folder. It has no graph any more, so it can only be checked, run and timed.
class ExportSource : public Source {
 public:
  /// This runs code from the folder.
  explicit ExportSource(const std::string& folder);

  /// As an absolute path.
  const std::string& folder() const { return library_.folder(); }

  SourceKind kind() const override { return SourceKind::Export; }
  std::string name() const override { return library_.manifest().name; }
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  const Prototype* prototype() const override { return prototype_ ? &*prototype_ : nullptr; }
  std::shared_ptr<const Model> load(const Options& options) const override;
  std::vector<Benchmark> bench(const std::shared_ptr<const Model>& model, const Options& options,
                               const GivenArguments& given, const BenchOptions& how) const override;

 private:
  ExportedLibrary library_;
  std::optional<Prototype> prototype_;
};

}  // namespace tw

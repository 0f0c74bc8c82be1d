#pragma once

#include "engine/source.h"
#include "import/fx/importer.h"

namespace tw {

/// A graph from PyTorch.
class FxSource : public Source {
 public:
  FxSource(fx::FxProgram program, std::string name);

  SourceKind kind() const override { return SourceKind::Model; }
  std::string name() const override { return name_; }
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  std::optional<Digest> digest(const Options& options) const override;

  const fx::FxProgram& program() const { return program_; }

 private:
  fx::FxProgram program_;
  std::string name_;
};

}  // namespace tw

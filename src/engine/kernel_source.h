#pragma once

#include "engine/function.h"
#include "engine/source.h"

namespace tw {

/// A loop-IR function. It compiles quickly, so the cache does not keep it.
class KernelSource : public Source {
 public:
  /// It keeps a copy of the constants.
  explicit KernelSource(Function func, FunctionOptions options = {});

  const Function& func() const { return func_; }
  const FunctionOptions& function_options() const { return options_; }

  SourceKind kind() const override { return SourceKind::Kernel; }
  std::string name() const override { return func_.name; }
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  const Prototype* prototype() const override { return &prototype_; }

 private:
  Function func_;
  FunctionOptions options_;
  Prototype prototype_;
};

/// The function of this name in a file of script, or by default its only one or "main".
Function read_function(const std::string& path, const std::string& name);

/// A kernel's parameters as the inputs and outputs of a report.
Report report_parameters(const Prototype& prototype);

}  // namespace tw

#pragma once

#include "compile/kernels.h"
#include "support/tensor.h"
#include "target/target.h"

namespace tw {

/// How a source is compiled.
struct Options {
  std::string target = "cpu";
  /// By default, as many as can run at once.
  std::optional<int64_t> threads;
  /// Fixes extents that a model leaves open, by the input's name.
  std::map<std::string, Dims> shapes;
  bool winograd = true;
  /// By operator name, with "domain::" in front outside the default domain.
  std::map<std::string, Function> ops;
  /// The most tokens in a language model's text. By default, the number that it was trained for.
  std::optional<int64_t> context;
  /// What `tune` found. It counts before what the cache has, and works without one.
  TunedSettings tuned;
};

Target make_target(const Options& options);

}  // namespace tw

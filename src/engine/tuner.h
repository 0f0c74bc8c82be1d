#pragma once

#include "engine/source.h"

namespace tw {

struct TunedKernel {
  /// That of its first call.
  CallInfo call;
  std::string settings;
  double untuned_seconds = 0;
  double tuned_seconds = 0;
};

struct Tuning {
  /// For Options::tuned.
  TunedSettings tuned;
  /// The kernels that got faster, and the whole run. The times are from one last race.
  std::vector<TunedKernel> kernels;
  double untuned_seconds = 0;
  double tuned_seconds = 0;
  size_t candidates = 0;
  /// Those among them whose build gave other bytes, and was dropped.
  size_t differing = 0;
};

/// Searches for about so long, or until nothing is left to try. Each gain goes into the cache as
/// soon as it is confirmed. Arguments that are not given are made up.
Tuning tune(const Source& source, const Options& options, const GivenArguments& given,
            double seconds);

}  // namespace tw

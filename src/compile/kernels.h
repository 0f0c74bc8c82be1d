#pragma once

// A graph's nodes as scheduled and lowered kernels. Equal nodes share theirs.

#include "graph/graph.h"
#include "lower/lower.h"
#include "rules/context.h"
#include "rules/knobs.h"

namespace tw {

/// What the rules are given for one kernel.
struct KernelProblem {
  Function source;
  std::vector<Buffer> constants;

  /// The same for equal kernels, in any model and any process.
  std::string key() const;
};

/// What tuning found, by the key of the kernel.
using TunedSettings = std::map<std::string, Settings>;

struct ModuleKernel {
  Function scheduled;
  LoweredKernel lowered;
  Log log;
  /// As for a Node.
  bool is_scheduled = false;
  bool is_procedure = false;
  /// Empty for a kernel that packs another's constants.
  KernelProblem problem;
};

/// The calls that do one node's work. Their buffers are the graph's, or new ones.
struct NodeCalls {
  /// Work on constants alone, such as packing weights. It runs once.
  std::optional<Call> setup;
  /// Absent for a node that is no kernel.
  std::optional<Call> main;
};

struct KernelSet {
  std::vector<ModuleKernel> kernels;
  /// One entry per node, in the order of `flatten_bodies`.
  std::vector<NodeCalls> calls;
};

KernelSet make_kernels(const Graph& nested, const Target& target, const TunedSettings& tuned = {});

}  // namespace tw

#pragma once

#include "ir/stmt.h"

namespace tw {

/// What a profile says about one call of the run plan.
struct CallInfo {
  size_t kernel = 0;
  std::vector<std::string> origins;
  /// Two per multiply-add and one per other step of a reduction, in terms of the inputs' symbols.
  Expr flops;
  /// The results of the kernel's stages, if there are several, in the order of `TwContext::stage`.
  std::vector<std::string> stages;
};

/// What a caller knows of a model.
struct Interface {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// By the tag of the call.
  std::vector<CallInfo> calls;
  /// The names of further inputs, which a call may leave out.
  std::vector<std::string> optional_inputs;
  /// One for each piece of heavy work that stayed scalar.
  std::vector<std::string> warnings;
  /// For some outputs, the input whose memory they may be given, to update it in place.
  std::map<size_t, size_t> in_place;
};

/// What a caller of a kernel passes for one parameter.
struct Parameter {
  std::string name;
  DType type;
  bool is_scalar = false;
  bool is_output = false;
};

/// How a kernel is called. Its model has each parameter as an input, and no outputs.
struct Prototype {
  /// The function without its body and its constants.
  Function header;
  std::vector<Parameter> signature;
};

}  // namespace tw

#pragma once

// Short ways to write a kernel and to see what it computes.

#include "helpers/values.h"
#include "script/parser.h"

namespace tw::testing {

using Numbers = std::vector<double>;

/// The text of a function. The body starts on line 3, indented by any amount.
inline std::string kernel_text(const std::string& params, const std::string& body) {
  return "@T.prim_func\ndef f(" + params + "):" + (body.starts_with('\n') ? "" : "\n  ") + body;
}

inline Function kernel(const std::string& params, const std::string& body) {
  return parse_function(kernel_text(params, body));
}

/// Interprets a function of fixed shapes, and returns its last buffer. `inputs` gives the first
/// parameters; the rest are zero.
inline Numbers last_output(const Function& func, std::vector<Numbers> inputs = {}) {
  inputs.resize(func.params.size());
  Arguments arguments;
  Tensor last;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto* buffer = std::get_if<Buffer>(&func.params[i]);
    if (buffer == nullptr) {
      arguments.emplace_back(Scalar::of(kFloat64, inputs[i].at(0)));
      continue;
    }
    last = Tensor::zeros((*buffer)->type,
                         map((*buffer)->shape, [](const Expr& e) { return e.as_int().value(); }));
    for (size_t j = 0; j < inputs[i].size(); ++j) {
      Scalar::of(last.type(), inputs[i][j]).write(last.data() + j * last.type().bytes());
    }
    arguments.emplace_back(last);
  }
  interpret(func, arguments);
  Numbers values;
  for (int64_t i = 0; i < last.size(); ++i) {
    values.push_back(Scalar::read(last.type(), last.data() + i * last.type().bytes()).real());
  }
  return values;
}

}  // namespace tw::testing

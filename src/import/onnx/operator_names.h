#pragma once

#include <string>
#include <vector>

namespace tw::onnx {

/// Every built-in operator, with "domain::" in front outside the default domain.
std::vector<std::string> operator_names();

}  // namespace tw::onnx

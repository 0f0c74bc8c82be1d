#pragma once

#include <string>

namespace tw {

/// Code under this test may use tensor cores.
inline constexpr std::string_view kTensorCoreTest = "__CUDA_ARCH__ >= 800";

/// The source of `function`, which performs the instruction of that name.
std::string cuda_instruction(const std::string& name, const std::string& function);

}  // namespace tw

#pragma once

// The ES module that runs an export in a browser or in node, and its TypeScript types.

#include <nlohmann/json_fwd.hpp>
#include <set>

#include "program/program.h"
#include "support/files.h"

namespace tw {

// `written` has the arguments of a kernel that are its results.

std::vector<FileContent> webgpu_module(const std::string& name, const Program& program,
                                       const std::set<Buffer>& written,
                                       const nlohmann::ordered_json& plan);

std::vector<FileContent> wasm_module(const std::string& name, const Program& program,
                                     const std::set<Buffer>& written);

}  // namespace tw

#pragma once

// The file that says what an exported folder holds.

#include "engine/recipe.h"

namespace tw {

inline constexpr std::string_view kManifestFile = "export.json";

struct Manifest {
  std::string name;
  Architecture architecture = Architecture::X86;
  std::vector<std::string> targets;
  /// A kernel's parameters, as a function without a body.
  std::optional<Function> prototype;

  std::string shared_library() const { return "libtw_" + name + ".so"; }
  std::string weights_file() const { return "tw_" + name + ".weights"; }
};

std::string_view architecture_name(Architecture architecture);
Function prototype_of(const KernelSource& kernel);

std::string to_json(const Manifest& manifest);
Manifest read_manifest(const std::string& folder);

}  // namespace tw

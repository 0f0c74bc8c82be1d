#pragma once

// The file that says what an exported folder holds.

#include <vector>

#include "target/target.h"

namespace tw {

inline constexpr std::string_view kManifestFile = "export.json";

struct Manifest {
  std::string name;
  Architecture architecture = Architecture::X86;
  std::vector<std::string> targets;
  /// A kernel's parameters, as the script of a function without a body. Empty for a model.
  std::string prototype;
  bool is_language_model = false;

  std::string shared_library() const { return "libtw_" + name + ".so"; }
  std::string weights_file() const { return "tw_" + name + ".weights"; }
};

std::string_view architecture_name(Architecture architecture);

std::string to_json(const Manifest& manifest);
Manifest read_manifest(const std::string& folder);

}  // namespace tw

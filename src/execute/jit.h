#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/abi.h"

namespace tw {

/// Object code, linked into this process for as long as any copy lives.
class LoadedCode {
 public:
  explicit LoadedCode(const std::vector<std::string>& objects);

  TwEntry entry(const std::string& symbol) const;

 private:
  /// What the linker has reported. The JIT writes to it, so it must be destroyed last.
  std::shared_ptr<std::string> link_errors_ = std::make_shared<std::string>();
  std::shared_ptr<void> jit_;
};

}  // namespace tw

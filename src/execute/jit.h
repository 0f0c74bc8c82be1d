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
  std::shared_ptr<void> jit_;
};

}  // namespace tw

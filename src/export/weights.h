#pragma once

#include "support/files.h"
#include "support/tensor.h"

namespace tw {

/// The tensor as part of a file, without a copy.
inline Bytes bytes_of(const Tensor& tensor) {
  return {{reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()},
          std::make_shared<const Tensor>(tensor)};
}

}  // namespace tw

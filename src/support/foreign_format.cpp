#include "support/foreign_format.h"

namespace tw {

std::string_view foreign_format(std::string_view bytes) {
  if (bytes.empty()) return "it is empty";
  if (bytes.starts_with("PK\x03\x04"))
    return "it is a zip archive, such as a PyTorch checkpoint or an .npz file. A program of "
           "torch.export opens in Python, with tw.compile, if its name ends in .pt2";
  if (bytes.starts_with("\x93NUMPY")) return "it is a NumPy array";
  if (bytes.starts_with("GGUF")) return "it is a GGUF file";
  if (bytes.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run 'git lfs pull' to fetch the model";
  if (bytes.size() > 9 && bytes.substr(6, 4) == std::string_view("\0\0{\"", 4))
    return "it is a safetensors file, which has weights but no graph. For a language model or an "
           "adapter, give its folder";
  return {};
}

}  // namespace tw

#include "support/digest.h"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tw {

Digest digest_of(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.empty() ? "" : content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Digest digest_of_parts(const std::vector<std::string_view>& parts) {
  std::string digests;
  for (const std::string_view part : parts) digests += digest_of(part);
  return digest_of(digests);
}

Digest digest_of_file(const Bytes& file) {
  constexpr size_t kChunk = size_t{16} << 20;
  std::string digests;
  for (size_t at = 0; at < file.view.size(); at += kChunk) {
    const Bytes chunk{file.view.substr(at, kChunk), file.owner};
    digests += digest_of(chunk.view);
    release_pages(chunk);
  }
  return digest_of(digests);
}

}  // namespace tw

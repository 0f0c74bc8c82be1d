#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/files.h"

namespace tw {

/// 32 hexadecimal digits that stand for some content. They detect accidents, not forgery.
using Digest = std::string;

Digest digest_of(std::string_view content);
/// Where one part ends and the next begins counts too.
Digest digest_of_parts(const std::vector<std::string_view>& parts);
/// Of a file of any size, which does not stay in memory. It differs from `digest_of` the same
/// bytes.
Digest digest_of_file(const Bytes& file);

}  // namespace tw

#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace tw::llm {

/// How soon two neighbours merge, the lowest first; or nothing if they do not.
using MergeRank =
    std::function<std::optional<double>(std::string_view left, std::string_view right)>;

/// Splits UTF-8 text into characters, and merges the best pair, the leftmost among equals, until
/// none is left. Byte-pair encoding and SentencePiece differ only in the rank.
std::vector<std::string_view> merge_characters(std::string_view text, const MergeRank& rank);

}  // namespace tw::llm

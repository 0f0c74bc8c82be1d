#pragma once

// Every construct has one name in the parser, whatever year's spelling a script uses.

#include <optional>
#include <string>
#include <string_view>

namespace tw::script {

/// "block" for "T.sblock", "range" for "range", and so on. Nothing if the dotted name is neither
/// in the script module nor built into Python. `own_prefix` is one more name for that module.
std::optional<std::string> canonical_name(std::string_view dotted, std::string_view own_prefix);

}  // namespace tw::script

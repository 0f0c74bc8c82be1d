#pragma once

#include <string_view>

namespace tw {

/// What a file is that was mistaken for a model, as in "it is empty". Empty if we cannot tell.
std::string_view foreign_format(std::string_view bytes);

}  // namespace tw

#pragma once

#include "script/typing.h"

namespace tw::script {

/// Whether this canonical name is a function from numbers to a number.
bool is_intrinsic(std::string_view name);
/// Uses the operation of that name if the IR has one, and otherwise composes it from others.
Typed call_intrinsic(std::string_view name, const std::vector<Typed>& args);

}  // namespace tw::script

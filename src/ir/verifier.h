#pragma once

#include "ir/stmt.h"

namespace tw {

/// Fails unless every variable and buffer is used inside the scope that defines it, and nothing is
/// defined again inside its own scope. Types need no check here, since the factories enforce them.
void verify(const Function& func);

}  // namespace tw

#pragma once

#include "runtime/library/message.h"

namespace tw::library {

/// Whether this CPU can run code for the target. If not, it adds what is lacking to `lacks`.
bool can_run(const char* target, Message& lacks);

}  // namespace tw::library

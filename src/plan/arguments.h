#pragma once

#include "plan/plan.h"

namespace tw {

/// The steps that place the inputs, take each symbol from the first extent that determines it, and
/// check every other extent. A symbol in `scalars` is read from that input instead.
std::vector<Step> bind_inputs(const std::vector<Buffer>& inputs,
                              const std::map<Var, Buffer>& scalars);

/// Text that a Check prints as it is.
std::string escape_message(std::string_view text);
/// A Check's message with its values filled in.
std::string format_message(std::string_view message, const int64_t* values);

}  // namespace tw

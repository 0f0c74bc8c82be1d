#pragma once

// The part of the Choices that tuning turns.

#include <map>
#include <string>
#include <vector>

#include "rules/choices.h"

namespace tw {

/// Values for some knobs, by name.
using Settings = std::map<std::string, double>;

/// A setting that is not among `knob_settings` is passed over.
Choices with_settings(Choices choices, const Settings& settings);

/// Each knob with each value that is worth a try, the likeliest gains first.
std::vector<Settings::value_type> knob_settings();

/// As in "vectors=3 height=0.5".
std::string to_text(const Settings& settings);

}  // namespace tw

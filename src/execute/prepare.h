#pragma once

#include "program/program.h"

namespace tw {

/// Runs the program's preparation, and puts the weights in its place.
Program prepare(Program program);

}  // namespace tw

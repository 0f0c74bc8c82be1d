#pragma once

#include "execute/model.h"
#include "program/program.h"

namespace tw {

/// Links a prepared program into this process.
std::shared_ptr<Model> load_program(const Program& program, int threads);

}  // namespace tw

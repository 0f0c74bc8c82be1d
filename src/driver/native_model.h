#pragma once

#include "driver/model.h"
#include "driver/program.h"

namespace tw {

/// Links the program into this process.
std::shared_ptr<Model> load_program(const Program& program, int threads);

}  // namespace tw

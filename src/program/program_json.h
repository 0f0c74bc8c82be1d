#pragma once

// A prepared program, but for its weights, as data that only the same build need read.

#include <nlohmann/json_fwd.hpp>

#include "program/program.h"

namespace tw {

nlohmann::json encode_program(const Program& program);
Program decode_program(const nlohmann::json& json, const Tensor& weights);

}  // namespace tw

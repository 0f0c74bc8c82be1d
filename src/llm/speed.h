#pragma once

#include "execute/benchmark.h"
#include "import/families/settings.h"

namespace tw::llm {

/// Times a prompt, and then generation, each from an empty context and for half of the time. Their
/// profiles add up each kernel over the layers, and put the slowest first.
std::vector<Benchmark> measure_speed(const std::shared_ptr<const Model>& decoder,
                                     const families::Settings& settings,
                                     const BenchOptions& options);

}  // namespace tw::llm

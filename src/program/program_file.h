#pragma once

// A prepared program for a CPU, as a file that only this build of the compiler needs to understand.

#include "program/program.h"
#include "support/descriptor.h"

namespace tw {

/// Weights of this size and more are mapped from the file: a copy would take long to make, and
/// processes can share the pages. Smaller ones are copied, which is sure to put them on huge pages.
inline constexpr size_t kMappedWeightBytes = size_t{512} << 20;

/// `program.weights` must come from `allocate_weights`, and may be replaced by an equal mapping.
void write_program(const std::string& path, Program& program,
                   size_t mapped_bytes = kMappedWeightBytes);
/// Nothing if the file is missing, damaged, or another user's, since it holds code that will run.
std::optional<Program> read_program(const std::string& path,
                                    size_t mapped_bytes = kMappedWeightBytes);

/// The size of an open file, unless it belongs to another user, whose code must not run here.
std::optional<int64_t> trusted_size(const Descriptor& file);

}  // namespace tw

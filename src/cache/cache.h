#pragma once

// Compiled programs on disk. It is only ever a shortcut: if it cannot be read or written, the
// program is built.

#include "program/program.h"
#include "support/digest.h"

namespace tw {

/// The prepared program that `build` gives. `key` must stand for all that it depends on but the
/// compiler's own build.
Program cached_program(const Digest& key, const std::function<Program()>& build);

/// The object code of one kernel, which `make` gives. It is for the `build` of `cached_program`,
/// which trims the kernels once it is done.
std::string cached_code(const Digest& key, const std::function<std::string()>& make);

/// A short text that is kept under `key`, or none. Notes are small and slow to make, so they are
/// never evicted.
std::string read_note(const Digest& key);
void write_note(const Digest& key, const std::string& text);

/// `digest_of_file` for the file mapped from `path`. It is remembered for as long as the file
/// system says that the file has not changed, so that a large one need not be read.
Digest cached_digest(const std::string& path, const Bytes& file);

}  // namespace tw

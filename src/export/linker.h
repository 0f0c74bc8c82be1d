#pragma once

// LLVM's linker and archiver, on files in memory.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tw {

enum class ObjectFormat : std::uint8_t { Elf, Wasm };

/// Runs lld and returns what it writes. An argument that is the name of one of `files` stands for
/// that file.
std::string run_linker(const std::vector<std::string>& arguments,
                       const std::map<std::string, std::string>& files,
                       ObjectFormat format = ObjectFormat::Elf);

/// A static library of one object.
std::string make_archive(const std::string& member_name, const std::string& object);

}  // namespace tw

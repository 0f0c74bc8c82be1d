#pragma once

// Ownership and errors for LLVM's C interface, which compiles far faster than its C++ one.

#include <llvm-c/Error.h>

#include <memory>
#include <string>

#include "support/error.h"

namespace tw {

template <auto kDispose>
struct Disposer {
  void operator()(auto* object) const { kDispose(object); }
};

template <class Ref, auto kDispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<kDispose>>;

/// Registers the architectures. Safe to call again and from any thread.
void initialize_llvm();
/// Copies and frees a string that LLVM allocated.
std::string take_message(char* message);
/// The same for an error, which must not be null.
std::string take_message(LLVMErrorRef error);
/// Throws if there is an error.
void check(LLVMErrorRef error);

}  // namespace tw

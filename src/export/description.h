#pragma once

// The compiler's side of runtime/library/description.h.

#include "graph/graph.h"
#include "program/interface.h"

namespace tw {

struct Description {
  struct Variant {
    std::string target;
    std::string entry_symbol;
    int64_t weights_offset = 0;
  };

  std::string name;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// Empty for a model.
  std::vector<Parameter> signature;
  std::string id;
  int64_t weights_file_bytes = 0;
  std::vector<Variant> variants;
  int64_t tables_offset = 0;
};

/// The part that is known before compiling. Fails if the C interface cannot carry a value.
Description describe(const std::string& name, const Graph& graph, std::vector<Parameter> signature);

/// LLVM IR that defines `tw_description`.
std::string to_llvm(const Description& description);

/// Between our types and the values of TwType.
constexpr int type_code(DType type) { return static_cast<int>(type.kind) << 8 | type.bits; }
constexpr DType type_of_code(int code) { return {static_cast<TypeKind>(code >> 8), code & 0xff}; }

}  // namespace tw

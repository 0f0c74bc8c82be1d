#include "codegen/source/cuda_instructions.h"

#include "support/error.h"

namespace tw {
namespace {

std::string move_or_clear(const std::string& name, const std::string& function) {
  const std::string_view type = name.ends_with(".16")  ? "uint4"
                                : name.ends_with(".8") ? "uint2"
                                                       : "unsigned";
  const bool moves = name.starts_with("move");
  return fmt::format("static __device__ void {}(void* to{}) {{\n  *({}*)to = {};\n}}\n", function,
                     moves ? ", const void* from" : "", type,
                     moves ? fmt::format("*(const {}*)from", type) : fmt::format("{}{{}}", type));
}

std::string load_matrices(const std::string& name, const std::string& function) {
  const bool has_four = name.find(".x4") != std::string::npos;
  return fmt::format(R"(static __device__ void {}(unsigned* to, const void* row) {{
  asm volatile("{} {{%0, %1{}}}, [%{}];"
               : "=r"(to[0]), "=r"(to[1]){}
               : "r"((unsigned)__cvta_generic_to_shared(row)) : "memory");
}}
)",
                     function, name, has_four ? ", %2, %3" : "", has_four ? 4 : 2,
                     has_four ? R"(, "=r"(to[2]), "=r"(to[3]))" : "");
}

std::string multiply_matrices(const std::string& name, const std::string& function) {
  // The instruction would cut off the low bits of a float32, and this rounds them.
  constexpr std::string_view kRounding = R"(static __device__ unsigned tw_tf32(unsigned bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

)";
  const bool is_real = name.ends_with(".f32");
  const bool rounds = name.find(".tf32") != std::string::npos;
  return std::string(rounds ? kRounding : "") +
         fmt::format(R"(static __device__ void {0}(
    {2}* c0, {2}* c1, {2}* c2, {2}* c3, const unsigned* a, const unsigned* b) {{
  asm volatile("{1} "
               "{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};"
               : "+{3}"(*c0), "+{3}"(*c1), "+{3}"(*c2), "+{3}"(*c3)
               : "r"({4}a[0]{5}), "r"({4}a[1]{5}), "r"({4}a[2]{5}), "r"({4}a[3]{5}),
                 "r"({4}b[0]{5}), "r"({4}b[1]{5}));
}}
)",
                     function, name, is_real ? "float" : "int", is_real ? 'f' : 'r',
                     rounds ? "tw_tf32(" : "", rounds ? ")" : "");
}

}  // namespace

std::string cuda_instruction(const std::string& name, const std::string& function) {
  if (name.starts_with("move") || name.starts_with("clear")) return move_or_clear(name, function);
  return fmt::format("#if {}\n{}#endif\n", kTensorCoreTest,
                     (name.starts_with("mma") ? multiply_matrices : load_matrices)(name, function));
}

}  // namespace tw

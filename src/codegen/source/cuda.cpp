// CUDA C++ that needs no header, so that NVRTC compiles it as it is.

#include <cmath>

#include "codegen/source/cuda_instructions.h"
#include "codegen/source/dialect.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {
namespace {

constexpr std::string_view kCudaToHalfBits = R"(
static __device__ int tw_to_half_bits(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)";

constexpr std::string_view kCudaFromHalfBits = R"(
static __device__ float tw_from_half_bits(int bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)bits));
  return x;
}
)";

constexpr std::string_view kCudaDotBytes = R"(
static __device__ int tw_dot_bytes(int a, int b, int sum) {
#if __CUDA_ARCH__ >= 610
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
  for (int i = 0; i < 32; i += 8) sum += (unsigned)((unsigned char)(a >> i) * (signed char)(b >> i));
#endif
  return sum;
}
)";

class CudaDialect : public Dialect {
 public:
  std::string preamble() const override { return ""; }

  void open_kernel(Lines& out, const KernelHead& head) override {
    std::vector<std::string> params = map(head.buffers, [&](const SourceVariable& buffer) {
      return fmt::format("{}{}* {}{}", buffer.is_written ? "" : "const ", element_name(buffer.type),
                         head.can_restrict(buffer) ? "__restrict__ " : "", buffer.name);
    });
    for (const SourceVariable& scalar : head.scalars)
      params.push_back(fmt::format("const {} {}", type_name(scalar.type), scalar.name));
    out.add(fmt::format("extern \"C\" __global__ __launch_bounds__({})",
                        head.threads[0] * head.threads[1] * head.threads[2]));
    out.open_list("void " + head.name, params);
    for (const SourceVariable& array : head.shared)
      out.add("__shared__ __align__(16) " + Dialect::variable(array));
  }

  std::string function_head(const SourceVariable& function,
                            const std::vector<SourceVariable>& params) override {
    return "static __device__ " + c_function_head(function, params);
  }

  std::string variable(const SourceVariable& local) override {
    return (local.is_packed ? "__align__(16) " : "") + Dialect::variable(local);
  }

  std::string instruction(const std::string& name) override {
    std::string brief = replace_all(replace_all(name, ".sync.aligned", ""), ".row.col", "");
    std::ranges::replace(brief, '.', '_');
    return define("tw_" + brief, cuda_instruction(name, "tw_" + brief));
  }

  std::string barrier(bool /*covers_device_memory*/) const override { return "__syncthreads();"; }

  std::string store(const SourceVariable& buffer, const Text& index, const Text& value) override {
    return Dialect::store(buffer, index, buffer.type == kFloat16 ? to_half_bits(value) : value);
  }

  Text load(const SourceVariable& buffer, const Text& index) override {
    if (buffer.type != kFloat16) return Dialect::load(buffer, index);
    return from_half_bits({fmt::format("{}[{}]", buffer.name, index.code)});
  }

  std::string type_name(DType type) override {
    return look_up_type(
        type,
        {"bool", "signed char", "short", "int", "long long", "unsigned char", "unsigned short",
         "unsigned", "unsigned long long", "unsigned short", "float", "double"},
        "CUDA");
  }

  Text literal(const Scalar& value) override {
    if (!value.type.is_float() || std::isfinite(value.real())) return Dialect::literal(value);
    const Text single =
        call_text("__uint_as_float", {{fmt::format("{:#x}u", value.cast(kFloat32).bits)}});
    return value.type == kFloat32 ? single : convert(single, kFloat32, value.type);
  }

  Text block_index(size_t axis) const override { return {fmt::format("blockIdx.{}", "xyz"[axis])}; }
  Text thread_index(size_t axis) const override {
    return {fmt::format("threadIdx.{}", "xyz"[axis])};
  }

  Text reinterpret(const Text& value, DType from, DType to) override {
    const bool is_wide = to.bits == 64;
    const DType bits = is_wide ? kInt64 : kInt32;
    if (to.is_float()) {
      return call_text(is_wide ? "__longlong_as_double" : "__int_as_float",
                       {from == bits ? value : convert(value, from, bits)});
    }
    const Text result = call_text(is_wide ? "__double_as_longlong" : "__float_as_int", {value});
    return to == bits ? result : convert(result, bits, to);
  }

  Text to_half_bits(const Text& value) override {
    return call_text(define("tw_to_half_bits", kCudaToHalfBits), {value});
  }

  Text from_half_bits(const Text& bits) override {
    return call_text(define("tw_from_half_bits", kCudaFromHalfBits), {bits});
  }

  std::string function(Op op, DType type) override {
    if (op == Op::DotBytes) return define("tw_dot_bytes", kCudaDotBytes);
    const std::string name = Dialect::function(op, type);
    return name.empty() || type != kFloat32 ? name : name + "f";
  }

  std::optional<Text> exact_quotient(const Text& left, const Text& right) const override {
    return infix_text(left, "/", right);
  }

  Text shuffle_down(const Text& value, const Text& distance) const override {
    return call_text("__shfl_down_sync", {{"0xffffffffu"}, value, distance});
  }

 private:
  std::string wide_suffix() const override { return "LL"; }
};

}  // namespace

std::unique_ptr<Dialect> make_cuda_dialect() { return std::make_unique<CudaDialect>(); }

}  // namespace tw

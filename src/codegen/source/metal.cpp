// The Metal Shading Language, from version 2.3.

#include "codegen/source/dialect.h"
#include "support/error.h"

namespace tw {
namespace {

class MetalDialect : public Dialect {
 public:
  std::string preamble() const override {
    return R"(#include <metal_stdlib>
#if __METAL_VERSION__ >= 320
#pragma METAL fp math_mode(safe)
#endif
using namespace metal;
)";
  }

  void open_kernel(Lines& out, const KernelHead& head) override {
    std::vector<std::string> params;
    params.reserve(head.buffers.size() + 3);
    for (const SourceVariable& buffer : head.buffers) {
      params.push_back(fmt::format("device {}{}* {} [[buffer({})]]",
                                   buffer.is_written ? "" : "const ", element_name(buffer.type),
                                   buffer.name, params.size()));
    }
    if (!head.scalars.empty()) {
      out.open(fmt::format("struct tw_{}_sizes", head.name));
      for (const SourceVariable& scalar : head.scalars) out.add(variable(scalar));
      out.close(";");
      out.add("");
      params.push_back(
          fmt::format("constant tw_{}_sizes& sizes [[buffer({})]]", head.name, params.size()));
    }
    params.emplace_back("uint3 block_id [[threadgroup_position_in_grid]]");
    params.emplace_back("uint3 thread_id [[thread_position_in_threadgroup]]");
    out.add(fmt::format("[[max_total_threads_per_threadgroup({})]]",
                        head.threads[0] * head.threads[1] * head.threads[2]));
    out.open_list("kernel void " + head.name, params);
    for (const SourceVariable& array : head.shared) out.add("threadgroup " + variable(array));
    for (const SourceVariable& scalar : head.scalars)
      out.add(constant(scalar, {"sizes." + scalar.name}));
  }

  std::string function_head(const SourceVariable& function,
                            const std::vector<SourceVariable>& params) override {
    return "static inline " + c_function_head(function, params);
  }

  std::string barrier(bool covers_device_memory) const override {
    return fmt::format("threadgroup_barrier(mem_flags::mem_threadgroup{});",
                       covers_device_memory ? " | mem_flags::mem_device" : "");
  }

  std::string store(const SourceVariable& buffer, const Text& index, const Text& value) override {
    return Dialect::store(buffer, index,
                          buffer.type == kFloat16 ? convert(value, kFloat32, kFloat16) : value);
  }

  std::string type_name(DType type) override {
    return look_up_type(type,
                        {"bool", "char", "short", "int", "long", "uchar", "ushort", "uint",
                         "unsigned long", "half", "float", ""},
                        "Metal");
  }

  Text block_index(size_t axis) const override { return {fmt::format("block_id.{}", "xyz"[axis])}; }
  Text thread_index(size_t axis) const override {
    return {fmt::format("thread_id.{}", "xyz"[axis])};
  }

  Text reinterpret(const Text& value, DType /*from*/, DType to) override {
    return call_text(fmt::format("as_type<{}>", type_name(to)), {value});
  }

  Text narrow(const Text& value, DType type) override {
    return convert(convert(value, held_type(type), type), type, held_type(type));
  }

  Text to_half_bits(const Text& value) override {
    return convert(reinterpret(convert(value, kFloat32, kFloat16), kFloat16, kUInt16), kUInt16,
                   kInt32);
  }

  Text from_half_bits(const Text& bits) override {
    return convert(reinterpret(convert(bits, kInt32, kUInt16), kUInt16, kFloat16), kFloat16,
                   kFloat32);
  }

  // The fast versions, which are the default, are right in a small range only.
  std::string function(Op op, DType type) override {
    if (op == Op::Erf || op == Op::Expm1 || op == Op::Log1p) return "";
    const std::string name = Dialect::function(op, type);
    return !name.empty() && is_math_function(op) ? "precise::" + name : name;
  }

  std::optional<Text> exact_quotient(const Text& left, const Text& right) const override {
    return call_text("precise::divide", {left, right});
  }

  bool ignores_nan() const override { return true; }

  Text shuffle_down(const Text& value, const Text& distance) const override {
    return call_text("simd_shuffle_down", {value, {"(ushort)" + distance.within(Binding::Atom)}});
  }
};

}  // namespace

std::unique_ptr<Dialect> make_metal_dialect() { return std::make_unique<MetalDialect>(); }

}  // namespace tw

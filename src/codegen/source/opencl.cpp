// OpenCL C 1.2.

#include "codegen/source/dialect.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr std::string_view kOpenClToHalfBits = R"(
int tw_to_half_bits(float x) {
  ushort bits;
  vstore_half(x, 0, (__private half*)&bits);
  return bits;
}
)";

constexpr std::string_view kOpenClFromHalfBits = R"(
float tw_from_half_bits(int x) {
  const ushort bits = x;
  return vload_half(0, (const __private half*)&bits);
}
)";

class OpenClDialect : public Dialect {
 public:
  std::string preamble() const override {
    return std::string(has_doubles_ ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "") +
           "#pragma OPENCL FP_CONTRACT OFF\n";
  }

  void open_kernel(Lines& out, const KernelHead& head) override {
    std::vector<std::string> params = map(head.buffers, [&](const SourceVariable& buffer) {
      return fmt::format("__global {}{}* {}{}", buffer.is_written ? "" : "const ",
                         element_name(buffer.type), head.can_restrict(buffer) ? "restrict " : "",
                         buffer.name);
    });
    for (const SourceVariable& scalar : head.scalars)
      params.push_back(fmt::format("const {} {}", type_name(scalar.type), scalar.name));
    out.add(fmt::format("__attribute__((reqd_work_group_size({}, {}, {})))", head.threads[0],
                        head.threads[1], head.threads[2]));
    out.open_list("__kernel void " + head.name, params);
    for (const SourceVariable& array : head.shared) {
      out.add(fmt::format("__local {} {}[{}] __attribute__((aligned(16)));", type_name(array.type),
                          array.name, array.size));
    }
  }

  std::string function_head(const SourceVariable& function,
                            const std::vector<SourceVariable>& params) override {
    return c_function_head(function, params);
  }

  std::string barrier(bool covers_device_memory) const override {
    return fmt::format("barrier(CLK_LOCAL_MEM_FENCE{});",
                       covers_device_memory ? " | CLK_GLOBAL_MEM_FENCE" : "");
  }

  // Without an extension, half is a type for memory alone.
  std::string store(const SourceVariable& buffer, const Text& index, const Text& value) override {
    if (buffer.type != kFloat16) return Dialect::store(buffer, index, value);
    return call_text("vstore_half", {value, index, {buffer.name}}).code + ";";
  }

  Text load(const SourceVariable& buffer, const Text& index) override {
    if (buffer.type != kFloat16) return Dialect::load(buffer, index);
    return call_text("vload_half", {index, {buffer.name}});
  }

  std::string type_name(DType type) override {
    has_doubles_ |= type == kFloat64;
    return look_up_type(type,
                        {"bool", "char", "short", "int", "long", "uchar", "ushort", "uint", "ulong",
                         "half", "float", "double"},
                        "OpenCL C");
  }

  Text block_index(size_t axis) const override { return {fmt::format("get_group_id({})", axis)}; }
  Text thread_index(size_t axis) const override { return {fmt::format("get_local_id({})", axis)}; }

  Text reinterpret(const Text& value, DType /*from*/, DType to) override {
    return call_text("as_" + type_name(to), {value});
  }

  Text to_half_bits(const Text& value) override {
    return call_text(define("tw_to_half_bits", kOpenClToHalfBits), {value});
  }

  Text from_half_bits(const Text& bits) override {
    return call_text(define("tw_from_half_bits", kOpenClFromHalfBits), {bits});
  }

 private:
  bool has_doubles_ = false;
};

}  // namespace

std::unique_ptr<Dialect> make_opencl_dialect() { return std::make_unique<OpenClDialect>(); }

}  // namespace tw

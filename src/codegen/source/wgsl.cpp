// WGSL without extensions. It has 32-bit types only, so narrower elements are packed into words,
// and an int64 is a pair of words.

#include <cfloat>
#include <cmath>

#include "codegen/source/dialect.h"
#include "codegen/source/wgsl_functions.h"
#include "support/error.h"

namespace tw {
namespace {

class WgslDialect : public Dialect {
 public:
  std::string preamble() const override { return ""; }
  bool has_global_arrays() const override { return true; }

  void open_kernel(Lines& out, const KernelHead& head) override {
    size_t binding = 0;
    for (const SourceVariable& buffer : head.buffers) {
      std::string element = buffer.is_written ? "atomic<u32>" : "u32";
      if (buffer.type.bits >= 32) element = type_name(buffer.type);
      out.add(fmt::format("@group(0) @binding({}) var<storage, {}> {}: array<{}>;", binding++,
                          buffer.is_written ? "read_write" : "read", buffer.name, element));
    }
    const std::string sizes = fmt::format("tw_{}_sizes", head.name);
    if (!head.scalars.empty()) {
      out.open(fmt::format("struct tw_{}_Sizes", head.name));
      for (const SourceVariable& scalar : head.scalars) out.add(declare(scalar) + ",");
      out.close();
      out.add(fmt::format("@group(0) @binding({}) var<uniform> {}: tw_{}_Sizes;", binding, sizes,
                          head.name));
    }
    for (const SourceVariable& array : head.shared)
      out.add("var<workgroup> " + declare(array) + ";");
    out.add("");
    out.add(fmt::format("@compute @workgroup_size({}, {}, {})", head.threads[0], head.threads[1],
                        head.threads[2]));
    out.open_list("fn " + head.name, {"@builtin(workgroup_id) block_id: vec3<u32>",
                                      "@builtin(local_invocation_id) thread_id: vec3<u32>"});
    for (const SourceVariable& scalar : head.scalars)
      out.add(constant(scalar, {sizes + "." + scalar.name}));
  }

  std::string function_head(const SourceVariable& function,
                            const std::vector<SourceVariable>& params) override {
    return fmt::format("fn {}({}) -> {}", function.name,
                       join(map(params, [&](const SourceVariable& each) { return declare(each); })),
                       type_name(function.type));
  }

  std::string constant(const SourceVariable& local, const Text& value) override {
    return fmt::format("let {} = {};", local.name, value.code);
  }

  std::string variable(const SourceVariable& local) override {
    return "var " + declare(local) + ";";
  }

  std::string loop_head(const SourceVariable& counter, const Text& end) override {
    return fmt::format("for (var {0} = 0; {0} < {1}; {0}++)", counter.name,
                       end.within(Binding::Sum));
  }

  std::string branch_head(const Text& condition) const override { return "if " + condition.code; }
  std::string unroll_hint() const override { return ""; }

  std::string barrier(bool covers_device_memory) const override {
    return covers_device_memory ? "storageBarrier(); workgroupBarrier();" : "workgroupBarrier();";
  }

  /// Other threads write the rest of the word, so the element's bits change by atomic steps.
  std::string store(const SourceVariable& buffer, const Text& index, const Text& value) override {
    const int bits = buffer.type.bits;
    if (bits >= 32) return Dialect::store(buffer, index, value);
    const std::string name = define("tw_store_" + buffer.name,
                                    fmt::format(R"(
fn tw_store_{0}(tw_index: i32, tw_bits: i32) {{
  let tw_shift = u32(tw_index % {1} * {2});
  atomicAnd(&{0}[tw_index / {1}], ~({3:#x}u << tw_shift));
  atomicOr(&{0}[tw_index / {1}], (u32(tw_bits) & {3:#x}u) << tw_shift);
}}
)",
                                                buffer.name, 32 / bits, bits, (1 << bits) - 1));
    Text code = buffer.type == kFloat16 ? to_half_bits(value) : value;
    if (buffer.type.is_bool()) code = convert(code, kBool, kInt32);
    return call_text(name, {index, code}).code + ";";
  }

  Text load(const SourceVariable& buffer, const Text& index) override {
    const DType type = buffer.type;
    if (type.bits >= 32) return Dialect::load(buffer, index);
    std::string word = fmt::format("{}[tw_index / {}]", buffer.name, 32 / type.bits);
    if (buffer.is_written) word = "atomicLoad(&" + word + ")";
    const std::string name =
        define("tw_load_" + buffer.name, fmt::format(R"(
fn tw_load_{0}(tw_index: i32) -> i32 {{
  return i32(extractBits({1}({2}), u32(tw_index % {3} * {4}), {4}u));
}}
)",
                                                     buffer.name, type.is_signed() ? "i32" : "u32",
                                                     word, 32 / type.bits, type.bits));
    const Text element = call_text(name, {index});
    if (type.is_bool()) return infix_text(element, "!=", {"0"});
    return type == kFloat16 ? from_half_bits(element) : element;
  }

  std::string type_name(DType type) override {
    return look_up_type(
        type, {"bool", "", "", "i32", "vec2<u32>", "", "", "u32", "", "", "f32", ""}, "WGSL");
  }

  Text literal(const Scalar& value) override {
    if (value.type == kInt64)
      return {fmt::format("vec2({}u, {}u)", value.bits & UINT32_MAX, value.bits >> 32)};
    // A constant expression may not be infinite.
    if (value.type.is_float() && !std::isfinite(value.real()))
      return helper("tw_from_bits", {{fmt::format("{:#x}u", value.bits)}});
    // Its shortest decimal lies just above it, which is out of range.
    if (value.type.is_float() && std::fabs(value.real()) == FLT_MAX) {
      const Text largest{"0x1.fffffep+127f"};
      return value.real() < 0 ? prefix_text("-", largest) : largest;
    }
    return Dialect::literal(value);
  }

  Text block_index(size_t axis) const override { return {fmt::format("block_id.{}", "xyz"[axis])}; }
  Text thread_index(size_t axis) const override {
    return {fmt::format("thread_id.{}", "xyz"[axis])};
  }

  Text convert(const Text& value, DType from, DType to) override {
    if (from == kInt64) {
      return to.is_float() ? helper("tw_float_of_i64", {value})
                           : call_text(type_name(to), {{value.within(Binding::Atom) + ".x"}});
    }
    // A negative number without a type cannot be made unsigned.
    if (to == kUInt32 && from == kInt32 && value.code.starts_with('-'))
      return call_text("u32", {call_text("i32", {value})});
    if (to != kInt64) return call_text(type_name(to), {value});
    if (from.is_float()) return helper("tw_i64_of_float", {value});
    return from.is_signed() ? helper("tw_widen", {value})
                            : call_text("vec2", {call_text("u32", {value}), {"0u"}});
  }

  Text reinterpret(const Text& value, DType /*from*/, DType to) override {
    return call_text(fmt::format("bitcast<{}>", type_name(to)), {value});
  }

  Text narrow(const Text& value, DType type) override {
    if (type == kFloat16) return Dialect::narrow(value, type);
    if (!type.is_signed()) return infix_text(value, "&", {std::to_string((1 << type.bits) - 1)});
    return call_text("extractBits", {value, {"0u"}, {fmt::format("{}u", type.bits)}});
  }

  Text to_half_bits(const Text& value) override { return helper("tw_to_half_bits", {value}); }
  Text from_half_bits(const Text& bits) override { return helper("tw_from_half_bits", {bits}); }

  Text binary(const Text& left, std::string_view sign, const Text& right, DType type) override {
    const bool is_shift = sign == "<<" || sign == ">>";
    if (type != kInt64) {
      const bool needs_cast = is_shift && type != kUInt32;
      return infix_text(left, sign, needs_cast ? convert(right, type, kUInt32) : right);
    }
    if (sign == "==") return call_text("all", {infix_text(left, sign, right)});
    if (sign == "!=") return call_text("any", {infix_text(left, sign, right)});
    if (sign == "<=") return prefix_text("!", binary(right, "<", left, type));
    static const std::map<std::string_view, std::string> functions = {
        {"+", "tw_add64"},  {"-", "tw_sub64"},   {"*", "tw_mul64"},   {"/", "tw_div64"},
        {"<", "tw_less64"}, {"<<", "tw_left64"}, {">>", "tw_right64"}};
    if (sign == "%")
      return binary(left, "-", binary(binary(left, "/", right, type), "*", right, type), type);
    const auto found = functions.find(sign);
    return found != functions.end() ? helper(found->second, {left, right})
                                    : infix_text(left, sign, right);
  }

  Text choose(const Text& condition, const Text& first, const Text& second) const override {
    return call_text("select", {second, first, condition});
  }

  std::string function(Op op, DType type) override {
    if (type == kInt64) return "";
    if (contains(std::vector{Op::Sqrt, Op::Pow, Op::Fmod, Op::Sin, Op::Cos}, op))
      return define_wgsl_function(*this, fmt::format("tw_{}", info(op).name));
    if (is_math_function(op)) return "";
    return op == Op::Abs || op == Op::Round ? std::string(info(op).name)
                                            : Dialect::function(op, type);
  }

  bool computes_both_arms() const override { return true; }
  bool wraps_signed_integers() const override { return true; }
  bool ignores_nan() const override { return true; }

 private:
  std::string declare(const SourceVariable& each) {
    const std::string type = type_name(each.type);
    return each.name + ": " +
           (each.size > 0 ? fmt::format("array<{}, {}>", type, each.size) : type);
  }

  Text helper(const std::string& name, const std::vector<Text>& arguments) {
    return call_text(define_wgsl_function(*this, name), arguments);
  }
};

}  // namespace

std::unique_ptr<Dialect> make_wgsl_dialect() { return std::make_unique<WgslDialect>(); }

}  // namespace tw

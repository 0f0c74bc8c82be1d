#include "codegen/source/dialect.h"

#include <cmath>

#include "support/error.h"

namespace tw {

DType held_type(DType type) {
  if (type.is_bool() || type.bits >= 32) return type;
  return type.is_float() ? kFloat32 : kInt32;
}

std::unique_ptr<Dialect> Dialect::make(Language language) {
  switch (language) {
    case Language::OpenCl: return make_opencl_dialect();
    case Language::Cuda: return make_cuda_dialect();
    case Language::Metal: return make_metal_dialect();
    default: return make_wgsl_dialect();
  }
}

std::string Dialect::constant(const SourceVariable& local, const Text& value) {
  return fmt::format("const {} {} = {};", type_name(local.type), local.name, value.code);
}

std::string Dialect::variable(const SourceVariable& local) {
  return fmt::format("{} {}{};", type_name(local.type), local.name,
                     local.size > 0 ? fmt::format("[{}]", local.size) : "");
}

std::string Dialect::loop_head(const SourceVariable& counter, const Text& end) {
  return fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", type_name(counter.type), counter.name,
                     end.within(Binding::Sum));
}

std::string Dialect::store(const SourceVariable& buffer, const Text& index, const Text& value) {
  return fmt::format("{}[{}] = {};", buffer.name, index.code, value.code);
}

Text Dialect::literal(const Scalar& value) {
  const DType type = value.type;
  if (type.is_bool()) return {value.bits != 0 ? "true" : "false"};
  if (type.is_integer()) {
    const bool is_negative = type.is_signed() && value.integer() < 0;
    // The least number has no positive twin to be written as the negation of.
    if (is_negative && value.bits == Scalar::lowest(type).bits)
      return infix_text(literal({type, value.bits + 1}), "-", {"1"});
    const Text digits{
        fmt::format("{}{}", is_negative ? -value.bits : value.bits, type.is_signed() ? "" : "u")};
    const Text number = is_negative ? prefix_text("-", digits) : digits;
    return type.bits == 64 ? Text{number.code + wide_suffix(), number.binding} : number;
  }
  const double magnitude = std::fabs(value.real());
  Text number{std::isnan(magnitude) ? "NAN" : "INFINITY"};
  if (std::isfinite(magnitude)) {
    number.code = type == kFloat32 ? fmt::format("{}", static_cast<float>(magnitude))
                                   : fmt::format("{}", magnitude);
    if (number.code.find_first_of(".e") == std::string::npos) number.code += ".0";
    if (type == kFloat32) number.code += "f";
  } else if (type == kFloat64) {
    number = convert(number, kFloat32, type);
  }
  return std::signbit(value.real()) ? prefix_text("-", number) : number;
}

Text Dialect::load(const SourceVariable& buffer, const Text& index) {
  const Text element{fmt::format("{}[{}]", buffer.name, index.code)};
  if (buffer.type.is_bool()) return infix_text(element, "!=", {"0"});
  return buffer.type.bits < 32 ? convert(element, buffer.type, held_type(buffer.type)) : element;
}

Text Dialect::convert(const Text& value, DType /*from*/, DType to) {
  return {fmt::format("({}){}", type_name(to), value.within(Binding::Prefix)), Binding::Prefix};
}

Text Dialect::narrow(const Text& value, DType type) {
  if (type == kFloat16) return from_half_bits(to_half_bits(value));
  return convert(convert(value, kInt32, type), type, kInt32);
}

Text Dialect::binary(const Text& left, std::string_view sign, const Text& right, DType /*type*/) {
  return infix_text(left, sign, right);
}

Text Dialect::choose(const Text& condition, const Text& first, const Text& second) const {
  return {fmt::format("{} ? {} : {}", condition.within(Binding::Or), first.within(Binding::Or),
                      second.code),
          Binding::Choice};
}

std::string Dialect::function(Op op, DType type) {
  if (op == Op::Sigmoid || op > Op::Fmod || (op == Op::Abs && !type.is_float())) return "";
  if (op == Op::Abs) return "fabs";
  return op == Op::Round ? "rint" : std::string(info(op).name);
}

Text Dialect::shuffle_down(const Text& /*value*/, const Text& /*distance*/) const {
  throw InternalError("this language has no shuffles");
}

std::string Dialect::instruction(const std::string& name) {
  throw InternalError("this language has no instruction " + name);
}

std::string Dialect::define(const std::string& name, std::string_view source) {
  if (!is_defined(name)) {
    defined_.push_back(name);
    definitions_.append(source.substr(source.starts_with('\n') ? 1 : 0)).append("\n");
  }
  return name;
}

std::string Dialect::c_function_head(const SourceVariable& function,
                                     const std::vector<SourceVariable>& params) {
  const auto declare = [&](const SourceVariable& each) {
    return type_name(each.type) + " " + each.name;
  };
  return fmt::format("{}({})", declare(function), join(map(params, declare)));
}

std::string Dialect::look_up_type(DType type, const std::array<std::string_view, 12>& names,
                                  std::string_view language) {
  const std::vector<DType> types = {kBool,   kInt8,   kInt16,  kInt32,   kInt64,   kUInt8,
                                    kUInt16, kUInt32, kUInt64, kFloat16, kFloat32, kFloat64};
  const std::string_view name = names.at(index_of(types, type));
  if (name.empty()) {
    fail("{} has no {}. Use {} there, or another target", language, type.name(),
         DType{type.kind, 32}.name());
  }
  return std::string(name);
}

}  // namespace tw

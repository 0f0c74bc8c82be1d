#include "script/value.h"

#include <array>

namespace tw::script {

void ScriptValue::expected(std::string_view what) const {
  static constexpr std::array<std::string_view, std::variant_size_v<decltype(form)>> kKinds = {
      "None",
      "a number",
      "a string",
      "a tuple",
      "a dictionary",
      "a buffer",
      "a region of a buffer",
      "a name from the script module",
      "a handle, which needs T.match_buffer",
      "a local",
      "a pointer",
      "a thread that is not launched",
      "a function",
      "a name that is not bound to a plain constant"};
  fail_at(at, "expected {}, but found {}", what, kKinds.at(form.index()));
}

const Typed& ScriptValue::number() const {
  if (as<Typed>() == nullptr) expected("a number");
  return *as<Typed>();
}

Expr ScriptValue::index() const {
  return located(at, [&] { return as_index(number()); });
}

const std::string& ScriptValue::text() const {
  if (as<std::string>() == nullptr) expected("a string");
  return *as<std::string>();
}

const View& ScriptValue::view() const {
  if (as<View>() == nullptr) expected("a buffer");
  return *as<View>();
}

DType ScriptValue::dtype() const {
  if (as<Builtin>() == nullptr && as<std::string>() == nullptr) expected("a type");
  const std::string& name = as<Builtin>() != nullptr ? as<Builtin>()->name : text();
  if (const std::optional<DType> type = parse_dtype(name == "uint1" ? "bool" : name)) return *type;
  fail_at(at,
          "expected bool, int4 to int64, uint4 to uint64, float16 to float64, bfloat16 or a float8 "
          "such as float8_e4m3fn, but found '{}'",
          name);
}

Annotations ScriptValue::annotations() const {
  if (!*this) return {};
  if (as<Annotations>() == nullptr) expected("a dictionary");
  return *as<Annotations>();
}

ScriptValues ScriptValue::items() const {
  if (as<ScriptValues>() != nullptr) return *as<ScriptValues>();
  return *this ? ScriptValues{*this} : ScriptValues{};
}

ScriptValues CallArguments::match(const std::vector<std::string_view>& names,
                                  size_t required) const {
  if (positional.size() > names.size()) {
    fail_at(positional[names.size()].at, "expected at most {} arguments", names.size());
  }
  ScriptValues values = positional;
  values.resize(names.size(), ScriptValue{{}, at});
  for (const auto& [key, value] : keywords) {
    const size_t position = index_of(names, key);
    if (position == names.size()) {
      fail_at(value.at, "unknown argument '{}'; expected one of ({})", key,
              join(map(names, [](std::string_view name) { return std::string(name); })));
    }
    if (position < positional.size()) fail_at(value.at, "argument '{}' is given twice", key);
    values[position] = value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (!values[i]) fail_at(at, "expected the argument '{}'", names[i]);
  }
  return values;
}

}  // namespace tw::script

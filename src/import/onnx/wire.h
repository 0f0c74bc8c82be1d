#pragma once

// Protobuf's wire format, on top of protozero. A field of the wrong wire type is skipped.

#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <vector>

namespace tw::onnx {

using Reader = protozero::pbf_reader;

constexpr std::uint32_t varint_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::varint);
}
constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited);
}
constexpr std::uint32_t float_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed32);
}
constexpr std::uint32_t double_field(std::uint32_t number) {
  return protozero::tag_and_type(number, protozero::pbf_wire_type::fixed64);
}

inline std::string_view get_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Appends a repeated field's values, packed or not.
inline void append_values(Reader& reader, std::vector<std::int64_t>& values) {
  if (reader.wire_type() == protozero::pbf_wire_type::varint) {
    values.push_back(reader.get_int64());
    return;
  }
  for (const std::int64_t value : reader.get_packed_int64()) values.push_back(value);
}

inline void append_values(Reader& reader, std::vector<float>& values) {
  if (reader.wire_type() == protozero::pbf_wire_type::fixed32) {
    values.push_back(reader.get_float());
    return;
  }
  for (const float value : reader.get_packed_float()) values.push_back(value);
}

inline void append_values(Reader& reader, std::vector<double>& values) {
  if (reader.wire_type() == protozero::pbf_wire_type::fixed64) {
    values.push_back(reader.get_double());
    return;
  }
  for (const double value : reader.get_packed_double()) values.push_back(value);
}

}  // namespace tw::onnx

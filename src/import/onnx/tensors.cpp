// Decodes TensorProto: raw, typed and external data.

#include "import/onnx/model.h"
#include "import/onnx/wire.h"
#include "ir/scalar.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::onnx {
namespace {

struct Fields {
  Dims dims;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  std::vector<std::string_view> strings;
  std::map<std::string, std::string> external;
  bool is_external = false;
};

void add_entry(Reader entry, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  while (entry.next()) {
    switch (entry.tag_and_type()) {
      case bytes_field(1): key = entry.get_string(); break;
      case bytes_field(2): value = entry.get_string(); break;
      default: entry.skip();
    }
  }
  entries[key] = value;
}

Fields read_fields(std::string_view encoded) {
  Fields fields;
  for (Reader message(encoded.data(), encoded.size()); message.next();) {
    switch (message.tag_and_type()) {
      case varint_field(1):
      case bytes_field(1): append_values(message, fields.dims); break;
      case varint_field(2): fields.type = message.get_int64(); break;
      case float_field(4):
      case bytes_field(4): append_values(message, fields.floats); break;
      case varint_field(5):
      case bytes_field(5):
      case varint_field(7):
      case bytes_field(7):
      case varint_field(11):
      case bytes_field(11): append_values(message, fields.integers); break;
      case bytes_field(6): fields.strings.push_back(get_bytes(message)); break;
      case bytes_field(9): fields.raw = get_bytes(message); break;
      case double_field(10):
      case bytes_field(10): append_values(message, fields.doubles); break;
      case bytes_field(13): add_entry(message.get_message(), fields.external); break;
      case varint_field(14): fields.is_external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  return fields;
}

size_t number_entry(const Fields& fields, const std::string& key) {
  const auto entry = fields.external.find(key);
  if (entry == fields.external.end()) return 0;
  if (const auto value = parse_number<size_t>(entry->second)) return *value;
  fail("its external {} '{}' is not a number", key, entry->second);
}

Bytes external_bytes(const Fields& fields, const ModelProto& model, size_t size) {
  const auto entry = fields.external.find("location");
  if (entry == fields.external.end()) fail("its external data has no location");
  const std::string& path = entry->second;
  if (const auto missing = model.missing_files.find(path); missing != model.missing_files.end())
    throw Error(missing->second);
  if (!model.files.external.contains(path))
    fail("its data is in the file '{}', so pass the model's path instead of its bytes", path);
  const Bytes& file = model.files.external.at(path);
  const size_t offset = number_entry(fields, "offset");
  // Some exporters write a length of 0 to mean "all that the tensor needs".
  const size_t length = number_entry(fields, "length");
  if (length != 0 && length != size)
    fail("its shape needs {} bytes, but its external length is {}", size, length);
  if (offset > file.view.size() || size > file.view.size() - offset) {
    fail("it needs {} bytes at offset {}, but '{}' has only {} and may be truncated", size, offset,
         path, file.view.size());
  }
  return {file.view.substr(offset, size), file.owner};
}

/// Keeps the low bytes of each value, which is how narrow types are stored in wide fields.
template <class T>
Tensor from_values(DType type, const Dims& dims, const std::vector<T>& values, size_t size) {
  const auto width = static_cast<size_t>(type.bytes());
  if (values.size() * width != size)
    fail("its shape {} needs {} elements, but it has {}", format_dims(dims), size / width,
         values.size());
  return Tensor::copy_strided(type, {std::ssize(values)}, values.data(), {sizeof(T)})
      .reshaped(dims);
}

Tensor decode(const Fields& fields, const ModelProto& model);

/// A file has two of them in each byte, the first in the low half.
Tensor decode_nibbles(DType type, const Fields& fields, const ModelProto& model) {
  constexpr int64_t kCodeOfUInt8 = 2;
  Fields packed = fields;
  packed.type = kCodeOfUInt8;
  packed.dims = {ceil_div(checked_byte_size(type, fields.dims), 2)};
  const Tensor pairs = decode(packed, model);
  const Tensor tensor = Tensor::uninitialized(type, fields.dims);
  for (int64_t at = 0, size = tensor.size(); at < size; ++at)
    tensor.set(at, static_cast<uint8_t>(pairs.get<uint8_t>(at / 2) >> (at % 2 * 4) & 0xF));
  return tensor;
}

Tensor decode(const Fields& fields, const ModelProto& model) {
  if (fields.type == kStringType) {
    const auto code = [&](std::string_view word) { return model.vocabulary.code_of(word); };
    return from_values(kInt64, fields.dims, map(fields.strings, code),
                       static_cast<size_t>(checked_byte_size(kInt64, fields.dims)));
  }
  const DType type = element_type(fields.type);
  if (type.bits < 8) return decode_nibbles(type, fields, model);
  const auto size = static_cast<size_t>(checked_byte_size(type, fields.dims));
  if (!fields.is_external && !fields.raw) {
    if (type == kFloat32) return from_values(type, fields.dims, fields.floats, size);
    if (type == kFloat64) return from_values(type, fields.dims, fields.doubles, size);
    return from_values(type, fields.dims, fields.integers, size);
  }
  const Bytes data = fields.is_external ? external_bytes(fields, model, size)
                                        : Bytes{*fields.raw, model.files.model.owner};
  if (data.view.size() != size)
    fail("its shape {} needs {} bytes, but it has {}", format_dims(fields.dims), size,
         data.view.size());
  return {type, fields.dims, const_cast<char*>(data.view.data()), data.owner};
}

/// Each index is a position in the flattened tensor, or a row of coordinates.
Tensor densify(const Tensor& values, std::string_view sparse, const ModelProto& model) {
  Dims dims;
  Tensor indices = Tensor::zeros(kInt64, {0});
  for (Reader message(sparse.data(), sparse.size()); message.next();) {
    switch (message.tag_and_type()) {
      case bytes_field(2): indices = decode(read_fields(get_bytes(message)), model); break;
      case varint_field(3):
      case bytes_field(3): append_values(message, dims); break;
      default: message.skip();
    }
  }
  Tensor dense = Tensor::zeros(values.type(), dims);
  const bool is_flat = indices.dims().size() == 1;
  const Dims extents = is_flat ? Dims{dense.size()} : dims;
  const int64_t count = values.size();
  const Dims needed = is_flat ? Dims{count} : Dims{count, std::ssize(dims)};
  if (!indices.type().is_signed() || indices.dims() != needed) {
    fail("its {} values need integer indices of shape {}, but they are {} of shape {}", count,
         format_dims(needed), indices.type().name(), format_dims(indices.dims()));
  }
  const int width = values.type().bytes();
  const std::byte* next = indices.data();
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = Scalar::read(indices.type(), next).integer();
      if (index < 0 || index >= extent)
        fail("its index {} is out of range for the shape {}", index, format_dims(dims));
      position = position * extent + index;
      next += indices.type().bytes();
    }
    std::copy_n(values.data() + i * width, width, dense.data() + position * width);
  }
  return dense;
}

struct ElementType {
  std::string_view name;
  std::optional<DType> ours;
};

/// Null for a code that ONNX does not have.
const ElementType* find_element_type(int64_t code) {
  // clang-format off
  static const std::vector<ElementType> by_code = {
      {"undefined"}, {"float", kFloat32}, {"uint8", kUInt8}, {"int8", kInt8}, {"uint16", kUInt16},
      {"int16", kInt16}, {"int32", kInt32}, {"int64", kInt64}, {"string"}, {"bool", kBool},
      {"float16", kFloat16}, {"double", kFloat64}, {"uint32", kUInt32}, {"uint64", kUInt64},
      {"complex64"}, {"complex128"}, {"bfloat16", kBFloat16}, {"float8e4m3fn", kFloat8E4M3FN},
      {"float8e4m3fnuz", kFloat8E4M3FNUZ}, {"float8e5m2", kFloat8E5M2},
      {"float8e5m2fnuz", kFloat8E5M2FNUZ}, {"uint4", kUInt4}, {"int4", kInt4}, {"float4e2m1"},
      {"float8e8m0"}, {"uint2"}, {"int2"}};
  // clang-format on
  return code >= 0 && code < std::ssize(by_code) ? &by_code[code] : nullptr;
}

}  // namespace

DType element_type(int64_t code) {
  const ElementType* type = find_element_type(code);
  if (type != nullptr && type->ours) return *type->ours;
  fail("the element type {} is not supported", element_type_name(code));
}

std::string element_type_name(int64_t code) {
  const ElementType* type = find_element_type(code);
  return type != nullptr ? std::string(type->name) : fmt::format("number {}", code);
}

std::optional<std::vector<std::string_view>> strings_in(const TensorProto& proto) {
  Reader message(proto.encoded.data(), proto.encoded.size());
  if (!message.next(2, protozero::pbf_wire_type::varint) || message.get_int64() != kStringType)
    return std::nullopt;
  return read_fields(proto.encoded).strings;
}

std::optional<std::string> external_location(const TensorProto& proto) {
  std::map<std::string, std::string> entries;
  try {
    Reader message(proto.encoded.data(), proto.encoded.size());
    while (message.next(13, protozero::pbf_wire_type::length_delimited))
      add_entry(message.get_message(), entries);
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
  return entries.contains("location") ? std::optional(entries["location"]) : std::nullopt;
}

Tensor decode_tensor(const TensorProto& proto, const ModelProto& model) {
  try {
    const Tensor values = decode(read_fields(proto.encoded), model);
    return proto.sparse.empty() ? values : densify(values, proto.sparse, model);
  } catch (const protozero::exception&) {
    fail("tensor '{}' is damaged", proto.name);
  } catch (const Error& error) {
    fail("tensor '{}': {}", proto.name, error.what());
  }
}

}  // namespace tw::onnx

#include "helpers/gguf_writer.h"

namespace tw::testing {
namespace {

constexpr uint32_t kNumberKey = 4;
constexpr uint32_t kTextKey = 8;
constexpr uint32_t kListKey = 9;
constexpr size_t kGgufAlignment = 32;

template <class T>
std::string raw_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string with_length(const std::string& text) { return raw_bytes(uint64_t{text.size()}) + text; }

std::string padded(std::string bytes) {
  bytes.resize((bytes.size() + kGgufAlignment - 1) / kGgufAlignment * kGgufAlignment);
  return bytes;
}

}  // namespace

void GgufWriter::add_key(const std::string& key, uint32_t type, const std::string& value) {
  keys_ += with_length(key) + raw_bytes(type) + value;
  ++key_count_;
}

void GgufWriter::add_number(const std::string& key, uint32_t value) {
  add_key(key, kNumberKey, raw_bytes(value));
}

void GgufWriter::add_numbers(const std::string& key, const std::vector<uint32_t>& values) {
  std::string list = raw_bytes(kNumberKey) + raw_bytes(uint64_t{values.size()});
  for (const uint32_t value : values) list += raw_bytes(value);
  add_key(key, kListKey, list);
}

void GgufWriter::add_text(const std::string& key, const std::string& value) {
  add_key(key, kTextKey, with_length(value));
}

void GgufWriter::add_texts(const std::string& key, const std::vector<std::string>& values) {
  std::string list = raw_bytes(kTextKey) + raw_bytes(uint64_t{values.size()});
  for (const std::string& value : values) list += with_length(value);
  add_key(key, kListKey, list);
}

void GgufWriter::add_tensor(const std::string& name, const std::vector<int64_t>& shape,
                            uint32_t type, const std::string& data) {
  tensors_ += with_length(name) + raw_bytes(static_cast<uint32_t>(shape.size()));
  for (size_t dim = shape.size(); dim > 0; --dim) tensors_ += raw_bytes(shape[dim - 1]);
  tensors_ += raw_bytes(type) + raw_bytes(uint64_t{data_.size()});
  data_ += padded(data);
  ++tensor_count_;
}

void GgufWriter::add_floats(const std::string& name, const std::vector<int64_t>& shape,
                            const std::vector<float>& values) {
  std::string data;
  for (const float value : values) data += raw_bytes(value);
  add_tensor(name, shape, 0, data);
}

void GgufWriter::add_codes(const std::string& name, const std::vector<int64_t>& shape,
                           const std::vector<int8_t>& codes) {
  constexpr uint16_t kScaleInFloat16 = 0x1800;
  std::string data;
  for (size_t at = 0; at < codes.size(); ++at)
    data += (at % 32 == 0 ? raw_bytes(kScaleInFloat16) : "") + raw_bytes(codes[at]);
  add_tensor(name, shape, 8, data);
}

std::string GgufWriter::bytes() const {
  return padded("GGUF" + raw_bytes(3) + raw_bytes(tensor_count_) + raw_bytes(key_count_) + keys_ +
                tensors_) +
         data_;
}

}  // namespace tw::testing

#include "import/gguf/file.h"

#include <array>
#include <bit>

#include "import/gguf/formats.h"
#include "support/error.h"
#include "support/foreign_format.h"

namespace tw::gguf {
namespace {

using std::uint32_t;

constexpr std::string_view kMagic = "GGUF";
constexpr uint32_t kMaxRank = 4;
constexpr int kMaxNesting = 8;
constexpr int64_t kMaxElements = int64_t{1} << 40;

// clang-format off
enum ValueType : std::uint8_t {
  UInt8, Int8, UInt16, Int16, UInt32, Int32, Float32, Bool, String, Array, UInt64, Int64, Float64,
};
// clang-format on
/// Zero where it varies.
constexpr std::array<uint64_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t count, uint64_t item_bytes = 1) {
    if (count > rest_.size() / item_bytes) fail("the file is cut short: it ends inside its header");
    const std::string_view taken = rest_.substr(0, count * item_bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <class T>
  T number() {
    T value;
    take(sizeof(T)).copy(reinterpret_cast<char*>(&value), sizeof(T));
    return value;
  }

  std::string_view text() { return take(number<uint64_t>()); }

  void skip(uint32_t type, uint64_t count, int nesting = 0) {
    if (type >= kValueBytes.size()) fail("the header has a value of the unknown type {}", type);
    if (nesting > kMaxNesting) fail("the header has arrays nested more than {} deep", kMaxNesting);
    if (kValueBytes[type] != 0) take(count, kValueBytes[type]);
    for (uint64_t i = 0; type == String && i < count; ++i) text();
    for (uint64_t i = 0; type == Array && i < count; ++i) {
      const auto inner = number<uint32_t>();
      skip(inner, number<uint64_t>(), nesting + 1);
    }
  }

  std::optional<int64_t> integer(uint32_t type) {
    switch (type) {
      case UInt8:
      case Bool: return number<std::uint8_t>();
      case Int8: return number<std::int8_t>();
      case UInt16: return number<std::uint16_t>();
      case Int16: return number<std::int16_t>();
      case UInt32: return number<uint32_t>();
      case Int32: return number<std::int32_t>();
      case UInt64: return std::min<uint64_t>(number<uint64_t>(), INT64_MAX);
      case Int64: return number<int64_t>();
      default: return std::nullopt;
    }
  }

  std::optional<double> real(uint32_t type) {
    if (type == Float32) return number<float>();
    if (type == Float64) return number<double>();
    return integer(type);
  }

 private:
  std::string_view rest_;
};

void read_version(Cursor& cursor) {
  if (!cursor.rest().starts_with(kMagic)) {
    const std::string_view format = foreign_format(cursor.rest());
    fail("it is not a GGUF file: {}", format.empty() ? "it does not start with GGUF" : format);
  }
  cursor.take(kMagic.size());
  const auto version = cursor.number<uint32_t>();
  if (version > UINT16_MAX) fail("it is a big-endian GGUF file, and only little-endian ones work");
  if (version != 2 && version != 3) fail("it has GGUF version {}, and only 2 and 3 work", version);
}

Dims read_dims(Cursor& cursor, std::string_view name) {
  const auto rank = cursor.number<uint32_t>();
  if (rank < 1 || rank > kMaxRank) fail("the tensor '{}' has {} dimensions", name, rank);
  Dims dims;
  int64_t size = 1;
  for (uint32_t i = 0; i < rank; ++i) {
    const auto extent = cursor.number<int64_t>();
    if (extent < 1 || extent > kMaxElements / size)
      fail("the tensor '{}' has the impossible extent {}", name, extent);
    size *= extent;
    dims.insert(dims.begin(), extent);
  }
  return dims;
}

std::string_view locate(std::string_view name, const TensorInfo& tensor, uint64_t offset,
                        std::string_view data) {
  const WeightFormat* format = find_format(tensor.type);
  if (format == nullptr) return {};
  if (tensor.dims.back() % format->block != 0) {
    fail("the tensor '{}' has rows of {}, which are not whole {} blocks of {}", name,
         tensor.dims.back(), format->name, format->block);
  }
  const auto size = static_cast<uint64_t>(checked_byte_size(kUInt8, tensor.dims) / format->block *
                                          format->block_bytes);
  if (offset > data.size() || size > data.size() - offset)
    fail("the file is cut short: it ends before the tensor '{}' does", name);
  return data.substr(offset, size);
}

template <class T>
T sole(std::string_view key, const std::vector<T>& items) {
  if (items.size() != 1) fail("'{}' must be one value, but is a list of {}", key, items.size());
  return items[0];
}

template <class Value, class Read>
auto decode(std::string_view key, const Value& value, std::string_view kind, const Read& read) {
  Cursor cursor(value.data);
  std::vector<typename decltype(read(cursor))::value_type> items;
  for (uint64_t i = 0; i < value.count; ++i) {
    const auto item = read(cursor);
    if (!item) fail("'{}' must hold {}", key, kind);
    items.push_back(*item);
  }
  return items;
}

template <class T>
std::string bytes_of(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

/// From that of the first, as in "name-00001-of-00003.gguf".
std::string path_of_part(const std::string& first, size_t part, size_t parts) {
  const auto ending = [&](size_t index) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, parts);
  };
  if (!first.ends_with(ending(0)))
    fail("'{}' is one of {} parts, and its name must end in '{}' to find the others", first, parts,
         ending(0));
  return first.substr(0, first.size() - ending(0).size()) + ending(part);
}

}  // namespace

File::File(const Bytes& bytes, const std::string& path) : parts_{{path, bytes}} {
  Cursor cursor(bytes.view);
  read_version(cursor);
  const auto tensor_count = cursor.number<uint64_t>();
  for (auto left = cursor.number<uint64_t>(); left > 0; --left) {
    const std::string_view key = cursor.text();
    Value value{cursor.number<uint32_t>()};
    if (value.type == Array) {
      value.type = cursor.number<uint32_t>();
      value.count = cursor.number<uint64_t>();
    }
    value.data = cursor.rest();
    cursor.skip(value.type, value.count);
    if (!values_.emplace(key, value).second) fail("the key '{}' occurs twice", key);
  }
  std::map<std::string_view, uint64_t> offsets;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    const std::string_view name = cursor.text();
    const TensorInfo tensor{read_dims(cursor, name), cursor.number<uint32_t>()};
    if (!tensors_.emplace(name, tensor).second) fail("the tensor '{}' occurs twice", name);
    offsets[name] = cursor.number<uint64_t>();
  }
  const auto alignment = static_cast<uint64_t>(integer("general.alignment", 32));
  if (!std::has_single_bit(alignment)) fail("the alignment {} is not a power of two", alignment);
  const uint64_t gap = -(bytes.view.size() - cursor.rest().size()) % alignment;
  const std::string_view data = cursor.rest().substr(std::min<uint64_t>(gap, cursor.rest().size()));
  for (auto& [name, tensor] : tensors_)
    tensor.read = [own = Bytes{locate(name, tensor, offsets[name], data), bytes.owner}] {
      return own;
    };
}

void File::join(const File& part) {
  if (part.integer("split.no") != std::ssize(parts_) ||
      part.integer("split.tensors.count") != integer("split.tensors.count"))
    fail("it is not part {} of this model", parts_.size() + 1);
  for (const auto& [name, tensor] : part.tensors_) {
    if (!tensors_.emplace(name, tensor).second) fail("the tensor '{}' occurs twice", name);
  }
  parts_.push_back(part.parts_[0]);
}

Bytes File::add_part(const std::string& path) {
  parts_.push_back({path, map_file(path)});
  return parts_.back().bytes;
}

void File::set_tensor(std::string_view name, TensorInfo tensor) {
  tensors_[keep(name)] = std::move(tensor);
}

void File::set_integers(std::string_view key, const std::vector<int64_t>& values) {
  values_[keep(key)] = {Int64, values.size(), keep(bytes_of(values))};
}

void File::set_reals(std::string_view key, const std::vector<double>& values) {
  values_[keep(key)] = {Float64, values.size(), keep(bytes_of(values))};
}

void File::set_texts(std::string_view key, const std::vector<std::string>& values) {
  std::string data;
  for (const std::string& value : values)
    data.append(bytes_of(std::vector<uint64_t>{value.size()})).append(value);
  values_[keep(key)] = {String, values.size(), keep(data)};
}

const File::Value& File::find(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) fail("the file has no '{}'", key);
  return found->second;
}

std::vector<std::string> File::keys() const {
  return map(values_, [](const auto& entry) { return std::string(entry.first); });
}

int64_t File::integer(std::string_view key, std::optional<int64_t> fallback) const {
  return fallback && !has(key) ? *fallback : sole(key, integers(key));
}

double File::real(std::string_view key, std::optional<double> fallback) const {
  return fallback && !has(key) ? *fallback : sole(key, reals(key));
}

std::string_view File::text(std::string_view key, std::optional<std::string_view> fallback) const {
  return fallback && !has(key) ? *fallback : sole(key, texts(key));
}

std::vector<int64_t> File::integers(std::string_view key) const {
  const Value& value = find(key);
  return decode(key, value, "whole numbers", [&](Cursor& at) { return at.integer(value.type); });
}

std::vector<double> File::reals(std::string_view key) const {
  const Value& value = find(key);
  return decode(key, value, "numbers", [&](Cursor& at) { return at.real(value.type); });
}

std::vector<std::string_view> File::texts(std::string_view key) const {
  const Value& value = find(key);
  return decode(key, value, "text", [&](Cursor& at) {
    return value.type == String ? std::optional(at.text()) : std::nullopt;
  });
}

File read_file(const std::string& path) {
  const auto reading = [](const std::string& own) { return fmt::format("cannot read '{}'", own); };
  const Bytes first = map_file(path);
  File file = in_context(reading(path), [&] { return File(first, path); });
  const int64_t parts = in_context(reading(path), [&] {
    if (file.integer("split.no", 0) != 0)
      fail("it is a later part of a split model. Open the first");
    return file.integer("split.count", 1);
  });
  for (int64_t part = 1; part < parts; ++part) {
    const std::string own = path_of_part(path, part, parts);
    const Bytes bytes = map_file(own);
    in_context(reading(own), [&] { file.join(File(bytes, own)); });
  }
  return file;
}

}  // namespace tw::gguf

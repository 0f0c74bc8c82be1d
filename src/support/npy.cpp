#include "support/npy.h"

#include <charconv>

#include "support/archive.h"
#include "support/error.h"
#include "support/files.h"

namespace tw {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kKindLetters = "biuf";
constexpr size_t kMaxRank = 64;

std::string_view trim_front(std::string_view text, std::string_view junk = " ") {
  return text.substr(std::min(text.find_first_not_of(junk), text.size()));
}

/// The text from the value of `key` to the end of the header.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) fail("its header has no '{}'", key);
  return trim_front(trim_front(header.substr(at + key.size()), "'\""), " :");
}

struct Encoding {
  DType type;
  bool is_big_endian = false;
};

Encoding parse_descr(std::string_view text) {
  if (text.starts_with('[')) fail("it is a structured array");
  const std::string_view rest = trim_front(text, "'\"");
  const std::string_view descr = rest.substr(0, rest.find_first_of("'\""));
  if (descr.size() == 3 && std::string_view("<>|=").find(descr[0]) != std::string_view::npos) {
    const size_t kind = kKindLetters.find(descr[1]);
    const DType type{static_cast<TypeKind>(std::min(kind, kKindLetters.size() - 1)),
                     (descr[2] - '0') * 8};
    if (kind != std::string_view::npos && parse_dtype(type.name()) == type)
      return {type, descr[0] == '>'};
  }
  fail("its element type '{}' is not supported", descr.substr(0, 16));
}

Dims parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("its shape is not a tuple");
  Dims dims;
  for (text = trim_front(text.substr(1)); !text.starts_with(')');) {
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), dims.emplace_back());
    if (error != std::errc() || dims.size() > kMaxRank)
      fail("its shape is not a tuple of at most {} numbers", kMaxRank);
    text = trim_front(text.substr(static_cast<size_t>(end - text.data())), " ,L");
  }
  return dims;
}

Tensor to_native(const Encoding& encoding, const Dims& dims, bool is_fortran,
                 std::string_view data) {
  const int width = encoding.type.bytes();
  Dims strides(dims.size());
  int64_t stride = width;
  for (size_t i = 0; i < dims.size(); ++i) {
    const size_t axis = is_fortran ? i : dims.size() - 1 - i;
    strides[axis] = stride;
    stride *= dims[axis];
  }
  Tensor tensor =
      Tensor::copy_strided(encoding.type, dims, std::as_bytes(std::span(data)).data(), strides);
  const int64_t swapped = encoding.is_big_endian ? tensor.size() : 0;
  for (int64_t i = 0; i < swapped; ++i)
    std::reverse(tensor.data() + i * width, tensor.data() + (i + 1) * width);
  return tensor;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  std::string_view rest = bytes;
  const auto take = [&](size_t count) {
    if (count > rest.size()) fail("it is truncated");
    const std::string_view part = rest.substr(0, count);
    rest.remove_prefix(count);
    return part;
  };
  if (!rest.starts_with(kMagic)) fail("it is not a NumPy .npy or .npz file");
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) fail("its format version {} is not supported", version);
  const std::string_view length_field = take(version == 1 ? 2 : 4);
  size_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const std::string_view header = take(length);
  const Encoding encoding = parse_descr(value_of(header, "descr"));
  const Dims dims = parse_shape(value_of(header, "shape"));
  const std::string_view order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    fail("its 'fortran_order' is neither True nor False");
  const std::string_view data = take(static_cast<size_t>(checked_byte_size(encoding.type, dims)));
  return to_native(encoding, dims, order.starts_with("True"), data);
}

std::string format_npy(const Tensor& tensor) {
  constexpr int64_t kPrefixBytes = 10;
  const DType type = tensor.type();
  if (!type.is_standard())
    fail("a .npy file cannot say that its elements are {}. Cast them in the model", type.name());
  std::string header = fmt::format(
      "{{'descr': '{}{}{}', 'fortran_order': False, 'shape': {}, }}", type.bytes() == 1 ? '|' : '<',
      kKindLetters[static_cast<size_t>(type.kind)], type.bytes(), format_dims(tensor.dims()));
  header.resize(
      static_cast<size_t>(round_up(kPrefixBytes + std::ssize(header) + 1, 64) - kPrefixBytes), ' ');
  header.back() = '\n';
  std::string file(kMagic);
  file +=
      {'\1', '\0', static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  return file.append(header).append(reinterpret_cast<const char*>(tensor.data()),
                                    tensor.byte_size());
}

std::vector<NamedTensor> read_arrays(const std::string& path) {
  const Bytes file = map_file(path);
  std::string what = "'" + path + "'";
  try {
    if (!file.view.starts_with("PK")) return {{"", parse_npy(file.view)}};
    return map(read_zip(file.view), [&](const ZipEntry& entry) {
      what = fmt::format("'{}' in '{}'", entry.name, path);
      const std::string name =
          entry.name.substr(0, entry.name.size() - (entry.name.ends_with(".npy") ? 4 : 0));
      return NamedTensor{name, parse_npy(entry.content)};
    });
  } catch (const Error& error) {
    fail("cannot read {}: {}", what, error.what());
  }
}

void write_arrays(const std::string& path, const std::vector<NamedTensor>& arrays) {
  if (!path.ends_with(".npy")) {
    write_file(path, make_zip(map(arrays, [](const NamedTensor& array) {
                 return ZipEntry{array.name + ".npy", format_npy(array.tensor)};
               })));
  } else if (arrays.size() == 1) {
    write_file(path, format_npy(arrays[0].tensor));
  } else {
    fail("'{}' can hold one array, but there are {}. Use an .npz file", path, arrays.size());
  }
}

}  // namespace tw

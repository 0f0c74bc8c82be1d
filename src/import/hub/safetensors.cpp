// The tensors of a file, and the parts of their names.

#include "import/gguf/formats.h"
#include "import/hub/parts.h"
#include "support/foreign_format.h"
#include "support/text.h"

namespace tw::hub {
namespace {

DType element_type(std::uint32_t type) {
  const WeightFormat* format = gguf::find_format(type);
  return format != nullptr ? format->stored : kUInt8;
}

gguf::TensorInfo locate(const std::string& name, const Document& entry, const Bytes& data) {
  const std::string type = entry.at("dtype");
  // These are the parts of MXFP4.
  const bool has_bytes = type == "U8" && (name.ends_with("_blocks") || name.ends_with("_scales"));
  if (type != "F32" && type != "F16" && type != "BF16" && !has_bytes)
    fail("the tensor '{}' is {}, and only F32, F16 and BF16 are supported", name, type);
  const std::uint32_t own_type = gguf::type_named(has_bytes ? "I8" : type);
  Dims dims = entry.at("shape");
  if (dims.empty()) dims = {1};
  const uint64_t begin = entry.at("data_offsets").at(0);
  const uint64_t end = entry.at("data_offsets").at(1);
  if (std::ranges::min(dims) < 1) fail("the tensor '{}' has an impossible shape", name);
  if (end > data.view.size())
    fail("the file is cut short: it ends before the tensor '{}' does", name);
  if (begin > end ||
      end - begin != static_cast<uint64_t>(checked_byte_size(element_type(own_type), dims)))
    fail("the bytes of the tensor '{}' do not match its shape", name);
  return {dims, own_type,
          [own = Bytes{data.view.substr(begin, end - begin), data.owner}] { return own; }};
}

}  // namespace

void read_safetensors(const Bytes& file, NamedTensors& tensors) {
  uint64_t length = 0;
  file.view.copy(reinterpret_cast<char*>(&length), sizeof(length));
  if (file.view.size() < sizeof(length) || length > file.view.size() - sizeof(length)) {
    const std::string_view format = foreign_format(file.view);
    fail("it is not a whole safetensors file: {}",
         format.empty() ? "it ends inside its header" : format);
  }
  const Document header = parse_document(file.view.substr(sizeof(length), length));
  const Bytes data{file.view.substr(sizeof(length) + length), file.owner};
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__" || entry.key().ends_with("rotary_emb.inv_freq")) continue;
    if (!tensors.emplace(entry.key(), locate(entry.key(), entry.value(), data)).second)
      fail("the tensor '{}' occurs twice", entry.key());
  }
}

gguf::TensorInfo rearranged(const gguf::TensorInfo& tensor, const Dims& dims, const Dims& strides,
                            int64_t first) {
  return {dims, tensor.type, [=] {
            const DType type = element_type(tensor.type);
            const Bytes source = tensor.read();
            const auto copy = std::make_shared<Tensor>(Tensor::copy_strided(
                type, dims, source.view.data() + first * type.bytes(),
                map(strides, [&](int64_t stride) { return stride * type.bytes(); })));
            return Bytes{{reinterpret_cast<const char*>(copy->data()), copy->byte_size()}, copy};
          }};
}

std::optional<int64_t> take_index(std::string& name, std::string_view prefix) {
  const size_t end = name.find('.', prefix.size());
  if (!name.starts_with(prefix) || end == std::string::npos) return std::nullopt;
  const auto index =
      parse_number<int64_t>(std::string_view(name).substr(prefix.size(), end - prefix.size()));
  if (index) name.erase(0, end + 1);
  return index;
}

std::string renamed(const std::string& name, const std::map<std::string, std::string>& table) {
  for (const size_t end : {name.size(), std::min(name.rfind('.'), name.size())}) {
    if (const auto found = table.find(name.substr(0, end)); found != table.end())
      return found->second + name.substr(end);
  }
  return name;
}

}  // namespace tw::hub

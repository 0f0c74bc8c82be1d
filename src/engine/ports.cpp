#include "engine/ports.h"

#include "engine/onnx_source.h"

namespace tw {
namespace {

std::map<size_t, onnx::ValueInfo> rich_by_position(const std::vector<onnx::ValueInfo>& values) {
  std::map<size_t, onnx::ValueInfo> rich;
  size_t position = 0;
  for (const onnx::ValueInfo& value : values) {
    if (is_rich(value)) rich[position] = value;
    position += value.is_container() ? 2 : 1;
  }
  return rich;
}

}  // namespace

Ports ports_of(const Source& source) {
  static const onnx::Vocabulary none;
  const auto* file = dynamic_cast<const OnnxSource*>(&source);
  if (file == nullptr) return {.vocabulary = &none};
  return {rich_by_position(concat(file->inputs(), file->optional_inputs())),
          rich_by_position(file->outputs()), &file->vocabulary()};
}

std::vector<Tensor> split_sequence(const Tensor& items, const Tensor& extents) {
  const Dims padded = slice(items.dims(), 1);
  Dims strides(padded.size());
  int64_t item_bytes = items.type().bytes();
  for (size_t axis = padded.size(); axis-- > 0; item_bytes *= padded[axis])
    strides[axis] = item_bytes;
  std::vector<Tensor> sequence;
  for (int64_t item = 0, next = 0; item < items.dims()[0]; ++item) {
    const Dims dims = map(padded, [&](int64_t) { return extents.get<int64_t>(next++); });
    sequence.push_back(
        Tensor::copy_strided(items.type(), dims, items.data() + item * item_bytes, strides));
  }
  return sequence;
}

}  // namespace tw

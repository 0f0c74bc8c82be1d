#include "ports.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "values.h"

namespace tw::python {
namespace {

using Form = onnx::ValueInfo::Form;

nb::object as_array(nb::handle items, const std::string& type) {
  return nb::module_::import_("numpy").attr("asarray")(items, type);
}

Tensor numbers_from(const std::string& name, nb::handle items, int32_t code) {
  const DType type = onnx::element_type(code);
  const std::vector<nb::object> numbers = items_of(nb::list(items));
  const Tensor tensor = Tensor::uninitialized(type, {std::ssize(numbers)});
  for (int64_t at = 0; at < std::ssize(numbers); ++at)
    to_scalar(numbers[at], type, name).write(tensor.data() + at * type.bytes());
  return tensor;
}

}  // namespace

Tensor RichValues::encode(const std::string& name, nb::handle strings) {
  const nb::object array = as_array(strings, "O");
  const Tensor codes = Tensor::uninitialized(kInt64, nb::cast<Dims>(array.attr("shape")));
  const bool is_mixed = nb::getattr(strings, "dtype", nb::none()).equal(array.attr("dtype"));
  int64_t at = 0;
  for (const nb::handle item : array.attr("flat")) {
    // As in ONNX Runtime, a mixed column of pandas may have numbers and None, which get spelt out.
    const bool is_spelt = is_mixed && (item.is_none() || PyNumber_Check(item.ptr()) != 0);
    const nb::object word =
        is_spelt && !nb::isinstance<nb::bytes>(item) ? nb::str(item) : nb::borrow(item);
    std::string_view text;
    if (nb::isinstance<nb::bytes>(word)) {
      text = view_of(nb::borrow<nb::bytes>(word));
    } else if (!nb::try_cast(word, text)) {
      fail_expected(fmt::format("strings in input '{}'", name), item);
    }
    codes.set(at++, coder_.encode(text));
  }
  return codes;
}

std::vector<Tensor> RichValues::to_tensors(const onnx::ValueInfo& input, nb::handle value) {
  if (input.form == Form::Tensor) return {encode(input.name, value)};
  const bool is_wrapped = nb::isinstance<nb::list>(value) && nb::len(value) == 1;
  const nb::object entries = is_wrapped ? nb::object(value[0]) : nb::borrow(value);
  if (!nb::isinstance<nb::dict>(entries))
    fail_expected(fmt::format("one dict as input '{}'", input.name), value);
  const nb::list keys = nb::borrow<nb::dict>(entries).keys();
  return {numbers_from(input.name, nb::borrow<nb::dict>(entries).values(), input.element_type),
          input.has_strings() ? encode(input.name, keys)
                              : numbers_from(input.name, keys, input.key_type)};
}

nb::list RichValues::to_list(const Tensor& tensor, bool are_strings) const {
  nb::list items;
  const DType type = tensor.type();
  for (int64_t at = 0, size = tensor.size(); at < size; ++at) {
    const Scalar item = Scalar::read(type, tensor.data() + at * type.bytes());
    items.append(are_strings       ? nb::object(to_str(coder_.decode(item.integer())))
                 : type.is_float() ? nb::cast(item.real())
                                   : nb::cast(item.integer()));
  }
  return items;
}

nb::object RichValues::to_python(const onnx::ValueInfo& output,
                                 std::span<const Tensor> tensors) const {
  const auto to_array = [&](const Tensor& tensor) -> nb::object {
    if (!output.has_strings()) return to_numpy(tensor);
    return as_array(to_list(tensor, true), "O").attr("reshape")(tensor.dims());
  };
  if (output.form == Form::Tensor) return to_array(tensors[0]);
  nb::list items;
  if (output.form == Form::Sequence) {
    for (const Tensor& item : split_sequence(tensors[0], tensors[1])) items.append(to_array(item));
    return items;
  }
  const nb::list keys = to_list(tensors[1], output.has_strings());
  const nb::list values = to_list(tensors[0], false);
  const int64_t rows = output.form == Form::Maps ? tensors[0].dims()[0] : 1;
  auto value = values.begin();
  for (int64_t row = 0; row < rows; ++row) {
    const nb::dict entries;
    for (const nb::handle key : keys) entries[key] = *value++;
    items.append(entries);
  }
  return output.form == Form::Maps ? nb::object(items) : nb::object(items[0]);
}

}  // namespace tw::python

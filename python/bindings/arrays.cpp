#include "arrays.h"

#include <nanobind/stl/optional.h>

#include <utility>

namespace tw::python {
namespace {

/// DLPack's codes, in the order of TypeKind.
constexpr std::array<uint8_t, 9> kCodes = {6, 0, 1, 2, 4, 10, 11, 12, 13};

std::optional<DType> type_of(const nb::dlpack::dtype& type) {
  const auto* code = std::ranges::find(kCodes, type.code);
  if (code == kCodes.end() || type.lanes != 1 || type.bits < 8) return std::nullopt;
  return parse_dtype(DType{static_cast<TypeKind>(code - kCodes.begin()), type.bits}.name());
}

/// NumPy has these from the package ml_dtypes, and can pass them on only as their bits.
bool is_added_to_numpy(DType type) { return !type.is_standard(); }
DType bits_of(DType type) { return {TypeKind::UInt, 8 * type.bytes()}; }

std::optional<DType> added_type_of(nb::handle object) {
  const nb::object name = nb::getattr(nb::getattr(object, "dtype", nb::none()), "name", nb::none());
  const std::optional<DType> type =
      nb::isinstance<nb::str>(name) ? parse_dtype(nb::cast<nb::str>(name).c_str()) : std::nullopt;
  return type && is_added_to_numpy(*type) ? type : std::nullopt;
}

nb::object as_bits(nb::handle object, DType type) {
  return nb::module_::import_("numpy").attr("asarray")(object).attr("view")(
      bits_of(type).name().c_str());
}

bool is_dense(const nb::ndarray<nb::ro>& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != stride) return array.size() == 0;
    stride *= static_cast<int64_t>(array.shape(axis));
  }
  return true;
}

/// Lets NumPy convert what DLPack cannot carry: lists, scalars, foreign byte orders and odd
/// strides.
nb::object through_numpy(nb::handle object) {
  try {
    const nb::object array = nb::module_::import_("numpy").attr("asarray")(object);
    return array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="), "C");
  } catch (const nb::python_error&) {
    return nb::none();
  }
}

std::string describe(nb::handle object) {
  const std::string type = nb::type_name(object.type()).c_str();
  return nb::hasattr(object, "dtype")
             ? fmt::format("{} of {}", type, nb::str(nb::object(object.attr("dtype"))).c_str())
             : type;
}

/// For an array on a CUDA device, its capsule. Its owner makes the stream that we use
/// wait for the work that writes it.
nb::object ready_for_cuda(nb::handle object) {
  const bool is_there = nb::hasattr(object, "__dlpack_device__") &&
                        nb::int_(nb::object(object.attr("__dlpack_device__")()[0]))
                            .equal(nb::int_(nb::device::cuda::value));
  return is_there ? object.attr("__dlpack__")(nb::arg("stream") =
                                                  callers_stream().value_or(kDefaultStream))
                  : nb::borrow(object);
}

struct DeviceArray {
  Tensor tensor;
  int device = 0;
  Fence written;
};

/// The array keeps the tensor alive.
template <class... Framework>
nb::object to_array(Tensor tensor, DType type, int kind = nb::device::cpu::value, int device = 0,
                    const std::vector<size_t>& order = {}) {
  auto* kept = new Tensor(std::move(tensor));
  const nb::capsule owner(kept,
                          [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const nb::dlpack::dtype element{kCodes.at(static_cast<size_t>(type.kind)),
                                  static_cast<uint8_t>(type.bits), 1};
  std::vector<size_t> shape(kept->dims().size());
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t place = shape.size(); place-- > 0;
       stride *= std::max<int64_t>(kept->dims()[place], 1)) {
    const size_t axis = order.empty() ? place : order[place];
    shape[axis] = static_cast<size_t>(kept->dims()[place]);
    strides[axis] = stride;
  }
  return nb::ndarray<Framework...>(kept->data(), shape.size(), shape.data(), owner, strides.data(),
                                   element, kind, device)
      .cast();
}

}  // namespace

BorrowedArray BorrowedArray::to_read(nb::handle object, std::string_view role,
                                     std::string_view name, std::optional<int> cuda) {
  BorrowedArray result;
  nb::ndarray<nb::ro>& array = result.array_;
  const bool is_direct = nb::try_cast(cuda ? ready_for_cuda(object) : object, array, false);
  std::optional<DType> type = is_direct ? std::nullopt : added_type_of(object);
  if (!is_direct &&
      !nb::try_cast(type ? as_bits(object, *type) : through_numpy(object), array, false))
    array = {};
  if (!type || !array.is_valid()) type = array.is_valid() ? type_of(array.dtype()) : std::nullopt;
  if (!type)
    fail("{} '{}' must be an array of bools, integers or floats, but is {}", role, name,
         describe(object));
  if (array.device_type() != nb::device::cpu::value) {
    if (!cuda) fail("{} '{}' is not in the CPU's memory", role, name);
    if (array.device_type() != nb::device::cuda::value || array.device_id() != *cuda)
      fail("{} '{}' is neither in the CPU's memory nor on CUDA's device {}", role, name, *cuda);
    if (!is_dense(array))
      fail("{} '{}' is on a GPU, so it must be contiguous, in row-major order", role, name);
  }
  result.type_ = *type;
  if (!is_dense(array)) {
    const Dims strides = map(std::span(array.stride_ptr(), array.ndim()),
                             [&](int64_t stride) { return stride * type->bytes(); });
    result.copy_ = Tensor::copy_strided(
        *type, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data(), strides);
  }
  return result;
}

BorrowedArray BorrowedArray::to_write(nb::handle object, std::string_view role,
                                      std::string_view name, std::optional<int> cuda) {
  nb::ndarray<> writable;
  const auto is_writable = [&](nb::handle array) {
    return nb::try_cast(array, writable, false) && writable.is_valid();
  };
  const auto has_writable_bits = [&] {
    const std::optional<DType> added = added_type_of(object);
    return added && nb::hasattr(object, "__setitem__") && is_writable(as_bits(object, *added));
  };
  if (!is_writable(object) && !has_writable_bits())
    fail("{} '{}' must be an array that can be written to", role, name);
  BorrowedArray result = to_read(object, role, name, cuda);
  if (result.copy_.data() != nullptr)
    fail("{} '{}' must be contiguous, in row-major order", role, name);
  return result;
}

TensorView BorrowedArray::view() const {
  if (copy_.data() != nullptr) return TensorView::of(copy_);
  // An empty array may have no address, which would look like no array.
  static std::byte nowhere;
  void* data = array_.size() == 0 ? &nowhere : const_cast<void*>(array_.data());
  return {type_,
          {array_.shape_ptr(), array_.ndim()},
          data,
          array_.device_type() != nb::device::cpu::value};
}

Tensor BorrowedArray::tensor() const {
  const TensorView dense = view();
  return {dense.type, {dense.dims.begin(), dense.dims.end()}, dense.data};
}

nb::object to_numpy(Tensor tensor) {
  const DType type = tensor.type();
  const DType passed = is_added_to_numpy(type) ? bits_of(type) : type;
  nb::object array = to_array<nb::numpy>(std::move(tensor), passed);
  if (passed == type) return array;
  return array.attr("view")(nb::module_::import_("ml_dtypes").attr(type.name().c_str()));
}

nb::object to_capsule(Tensor tensor, const std::vector<size_t>& order) {
  const DType type = tensor.type();
  return to_array(std::move(tensor), type, nb::device::cpu::value, 0, order);
}

nb::object to_device_array(Tensor tensor, int cuda, Fence written) {
  return nb::cast(DeviceArray{std::move(tensor), cuda, std::move(written)});
}

void bind_device_arrays(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "An output on a GPU, for `torch.from_dlpack` and its like.")
      .def("__dlpack__",
           [](const DeviceArray& self, const nb::kwargs& options) {
             // A consumer that passes -1 sees to the order itself.
             const auto stream = nb::cast<std::optional<int64_t>>(options.attr("get")("stream"));
             if (self.written && stream != -1) self.written(stream.value_or(kDefaultStream));
             return to_array(self.tensor, self.tensor.type(), nb::device::cuda::value, self.device);
           })
      .def("__dlpack_device__", [](const DeviceArray& self) {
        return nb::make_tuple(nb::device::cuda::value, self.device);
      });
  module.def(
      "swap_stream",
      [](std::optional<Stream> stream) { return std::exchange(callers_stream(), stream); },
      nb::arg("stream").none());
}

}  // namespace tw::python

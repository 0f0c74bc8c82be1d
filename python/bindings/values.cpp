#include "values.h"

#include <nanobind/stl/filesystem.h>

namespace tw::python {

void fail_expected(std::string_view expected, nb::handle found) {
  constexpr size_t kLongestShown = 40;
  const std::string type = nb::inst_name(found).c_str();
  const std::string text = nb::repr(found).c_str();
  if (text.size() > kLongestShown) fail("expected {}, but got a {}", expected, type);
  fail("expected {}, but got {}", expected, text);
}

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

std::string to_path(nb::handle path) { return expect<std::filesystem::path>(path, "a valid path"); }

std::vector<nb::object> items_of(nb::handle sequence) {
  if (!nb::isinstance<nb::list>(sequence) && !nb::isinstance<nb::tuple>(sequence))
    fail_expected("a list", sequence);
  std::vector<nb::object> items;
  for (const nb::handle item : sequence) items.push_back(nb::borrow(item));
  return items;
}

Scalar to_scalar(nb::handle number, DType type, std::string_view name) {
  if (type.is_float()) {
    const double real = PyFloat_AsDouble(number.ptr());
    if (PyErr_Occurred() == nullptr) return Scalar::of(type, real);
  } else if (const auto whole = nb::steal(PyNumber_Index(number.ptr())); whole.is_valid()) {
    const uint64_t bits = type.is_signed() ? static_cast<uint64_t>(PyLong_AsLongLong(whole.ptr()))
                                           : PyLong_AsUnsignedLongLong(whole.ptr());
    const Scalar value = Scalar::of(type, static_cast<int64_t>(bits));
    if (PyErr_Occurred() == nullptr && value.bits == bits) return value;
  }
  PyErr_Clear();
  if (type.is_bool() && nb::isinstance(number, nb::module_::import_("numpy").attr("bool_")))
    return Scalar::of(type, int64_t{PyObject_IsTrue(number.ptr())});
  fail_expected(fmt::format("a number that fits {} for '{}'", type.name(), name), number);
}

}  // namespace tw::python

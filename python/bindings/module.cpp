#include "bindings.h"
#include "support/error.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_core, module) {
  // A kernel that another library still holds when Python exits is no fault of ours.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = TILEWRIGHT_VERSION;
  const nanobind::exception<tw::Error> error(module, "Error");
  error.attr("__module__") = "tilewright";
  error.attr("__doc__") = "Any failure in Tilewright. The message names the cause.";
  // A name in a damaged file need not be UTF-8, and must not hide the error that quotes it.
  nanobind::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const tw::Error& caught) {
          const std::string text = caught.what();
          const auto message =
              nanobind::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
          PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
        }
      },
      error.ptr());
  tw::python::bind_models(module);
  tw::python::bind_kernels(module);
  tw::python::bind_language_models(module);
  tw::python::bind_schedules(module, error);
  tw::python::bind_shipping(module);
}

#include "bindings.h"
#include "values.h"

namespace {

nanobind::handle error_type;
nanobind::handle internal_error_type;

nanobind::handle add_exception(nanobind::module_& module, const char* name, nanobind::handle base,
                               const char* doc) {
  const std::string path = std::string("tilewright.") + name;
  const nanobind::handle type = PyErr_NewExceptionWithDoc(path.c_str(), doc, base.ptr(), nullptr);
  module.attr(name) = type;
  return type;
}

void raise_as(nanobind::handle type, std::string_view text) {
  PyErr_SetObject(type.ptr(), tw::python::to_str(text).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const tw::Error& error) {
    raise_as(error_type, error.what());
  } catch (const std::exception&) {
    raise_as(internal_error_type, tw::describe_bug());
  }
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares the parameter.
NB_MODULE(_core, module) {
  // A kernel that another library still holds when Python exits is no fault of ours.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = TILEWRIGHT_VERSION;
  error_type = add_exception(module, "Error", PyExc_Exception,
                             "Any failure in Tilewright. The message names the cause.");
  internal_error_type = add_exception(module, "InternalError", error_type,
                                      "A bug in Tilewright, which no input should cause.");
  nanobind::register_exception_translator(translate);
  tw::python::bind_sources(module);
  tw::python::bind_models(module);
  tw::python::bind_kernels(module);
  tw::python::bind_language_models(module);
  tw::python::bind_schedules(module, error_type);
  tw::python::bind_shipping(module);
  tw::python::bind_torch(module);
}

#pragma once

// Checked conversions from Python objects. Each fails with a tw::Error, never a TypeError.

#include <nanobind/nanobind.h>

#include "engine/engine.h"

namespace tw::python {

namespace nb = nanobind;

[[noreturn]] void fail_expected(std::string_view expected, nb::handle found);

/// `expected` describes T for the message, as in "a loop".
template <class T>
T expect(nb::handle object, std::string_view expected) {
  T value{};
  if (object.is_none() || !nb::try_cast(object, value)) fail_expected(expected, object);
  return value;
}

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
/// A name in a damaged file need not be UTF-8, and must not hide the text that quotes it.
nb::str to_str(std::string_view text);

/// A string, bytes or an os.PathLike, as `os.fsencode` gives it. It must hold no NUL.
std::string to_path(nb::handle path);

/// The items of a list or a tuple.
std::vector<nb::object> items_of(nb::handle sequence);

/// A Python or NumPy number as `type`. An integer type takes only whole numbers in its range.
Scalar to_scalar(nb::handle number, DType type, std::string_view name);

}  // namespace tw::python

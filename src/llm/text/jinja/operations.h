#pragma once

// What a template can do with values: Python's operators and methods, and Jinja's filters and
// tests.

#include "llm/text/jinja/object.h"

namespace tw::llm::jinja {

// In operators.cpp.
Object apply_sign(std::string_view sign, const Object& a, const Object& b);
bool compare(std::string_view sign, const Object& a, const Object& b);
/// `object.name` tries a method first, and `object[key]` an item. Either then tries the other.
Object attribute_of(const Object& object, const std::string& name);
Object item_of(const Object& object, const Object& key);
/// A bound may be none.
Object slice_of(const Object& object, const Object& start, const Object& stop, const Object& step);

/// A function; or an undefined value for a method that changes its object. In methods.cpp.
std::optional<Object> method_of(const Object& object, std::string_view name);
/// A dict's keys with their values.
Objects entries_of(const Object& dict);

// In filters.cpp and tests.cpp.
Object apply_filter(std::string_view name, const Object& operand, Arguments arguments);
bool apply_test(std::string_view name, const Object& operand, Arguments arguments);

}  // namespace tw::llm::jinja

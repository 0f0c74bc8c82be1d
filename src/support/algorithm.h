#pragma once

// Small helpers for lists, variants and whole numbers.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tw {

using std::int64_t;
using std::size_t;
using std::uint64_t;

/// An overload set for std::visit.
template <class... Fs>
struct Cases : Fs... {
  using Fs::operator()...;
};
template <class... Fs>
Cases(Fs...) -> Cases<Fs...>;

template <class Range, class F>
auto map(const Range& items, const F& f) {
  std::vector<std::remove_cvref_t<decltype(f(*std::begin(items)))>> result;
  result.reserve(std::size(items));
  for (const auto& item : items) result.push_back(f(item));
  return result;
}

template <class T, class F>
std::vector<T> filter(std::vector<T> items, const F& keep) {
  std::erase_if(items, [&](const T& item) { return !keep(item); });
  return items;
}

template <class T>
std::vector<T> concat(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The items from `begin` up to `end`, or up to the last one.
template <class T>
std::vector<T> slice(const std::vector<T>& items, size_t begin, size_t end = SIZE_MAX) {
  std::vector<T> result;
  for (size_t i = begin; i < std::min(end, items.size()); ++i) result.push_back(items[i]);
  return result;
}

/// The position of `item`, or the size of the list if it is absent.
template <class T>
size_t index_of(const std::vector<T>& items, const std::type_identity_t<T>& item) {
  return static_cast<size_t>(std::find(items.begin(), items.end(), item) - items.begin());
}

template <class T>
bool contains(const std::vector<T>& items, const std::type_identity_t<T>& item) {
  return index_of(items, item) != items.size();
}

template <class T>
void push_unique(std::vector<T>& items, const std::type_identity_t<T>& item) {
  if (!contains(items, item)) items.push_back(item);
}

inline std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ") {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

/// Rounds towards minus infinity.
constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}
/// Has the sign of the divisor.
constexpr int64_t floor_mod(int64_t a, int64_t b) {
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace tw

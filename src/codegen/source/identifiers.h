#pragma once

#include <set>
#include <string>
#include <vector>

namespace tw {

/// Turns the user's names into identifiers that are free in all four languages.
class Identifiers {
 public:
  /// As close to `wanted` as it can be. It stays taken until the current scope ends.
  std::string take(std::string_view wanted);
  /// The same, and different from all others that were taken this way in any scope.
  std::string take_global(std::string_view wanted);

  void enter() { scopes_.emplace_back(); }
  void leave() { scopes_.pop_back(); }

 private:
  std::string choose(std::string_view wanted, bool is_global);

  std::vector<std::set<std::string>> scopes_ = {{}};
  std::set<std::string> globals_;
};

}  // namespace tw

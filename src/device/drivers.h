#pragma once

// What the drivers have in common.

#include <optional>

#include "device/device.h"

namespace tw {

std::unique_ptr<Device> open_opencl();
std::unique_ptr<Device> open_cuda();

/// A shared library, which stays loaded.
class DriverLibrary {
 public:
  /// Loads the first of the files that the system finds. If none, fails with the `advice`.
  DriverLibrary(const std::vector<std::string>& files, std::string_view advice);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

/// The position among `names` that TILEWRIGHT_DEVICE gives, if it is set.
std::optional<std::size_t> chosen_device(const std::vector<std::string>& names);

/// Whether this process was forked from one that had opened a driver, and so cannot use it.
bool is_forked_from_driver();

}  // namespace tw

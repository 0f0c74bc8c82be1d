#pragma once

// What the drivers have in common.

#include <optional>

#include "device/device.h"
#include "support/shared_library.h"

namespace tw {

std::unique_ptr<Device> open_opencl();
std::unique_ptr<Device> open_cuda();

/// A library whose functions report a status, which is 0 for success.
struct Driver {
  std::string name;
  SharedLibrary library;
  /// What a status means, or null.
  const char* (*explain)(const SharedLibrary& library, int status);

  void check(const char* function, int status) const;
};

/// A function of a driver that returns its status.
template <class... Args>
class Entry {
 public:
  Entry(const Driver& driver, const char* name)
      : unchecked(driver.library.find<int(Args...)>(name)), driver_(&driver), name_(name) {}

  void operator()(Args... args) const { check(unchecked(args...)); }
  void check(int status) const { driver_->check(name_, status); }

  int (*unchecked)(Args...);

 private:
  const Driver* driver_;
  const char* name_;
};

/// The position among `names` that TILEWRIGHT_DEVICE gives, if it is set.
std::optional<std::size_t> chosen_device(const std::vector<std::string>& names);

/// Whether this process was forked from one that had opened a driver, and so cannot use it.
bool is_forked_from_driver();

}  // namespace tw

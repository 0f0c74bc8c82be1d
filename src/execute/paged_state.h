#pragma once

#include "device/device.h"
#include "execute/model.h"
#include "runtime/arena.h"

namespace tw {

/// Inputs that a model updates in place, and that last from one call to the next. The first axis of
/// each counts pages. They start as zeros, and take memory only as far as they have grown.
class PagedState {
 public:
  /// With a device, they lie there.
  PagedState(const std::vector<Buffer>& declared, Device* device);
  PagedState(const PagedState&) = delete;
  PagedState& operator=(const PagedState&) = delete;
  ~PagedState();

  int64_t pages() const { return pages_; }
  /// Of one page, in all the tensors together.
  int64_t page_bytes() const;
  /// Returns its index.
  int64_t add_page();
  void copy_page(int64_t from, int64_t to);
  void clear_page(int64_t page);
  /// They hold until a page is added.
  std::vector<TensorView> views() const;

 private:
  struct Part {
    DType type;
    Dims dims;
    int64_t page_bytes = 0;
    TwPages memory = {};
    Device::Handle on_device;

    DeviceSpan span(int64_t first, int64_t count = 1) const {
      return {on_device.get(), first * page_bytes, count * page_bytes};
    }
  };

  void grow_on_device();

  std::vector<Part> parts_;
  Device* device_;
  int64_t pages_ = 0;
  /// The pages that the device has room for.
  int64_t capacity_ = 0;
};

}  // namespace tw

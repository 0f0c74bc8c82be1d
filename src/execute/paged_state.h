#pragma once

#include "execute/model.h"
#include "runtime/arena.h"

namespace tw {

/// Inputs that a model updates in place, and that last from one call to the next. The first axis of
/// each counts pages. They start as zeros, and take memory only as far as they have grown.
class PagedState {
 public:
  explicit PagedState(const std::vector<Buffer>& declared);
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
  };

  std::vector<Part> parts_;
  int64_t pages_ = 0;
};

}  // namespace tw

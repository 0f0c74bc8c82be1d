#include "execute/paged_state.h"

#include "support/error.h"

namespace tw {

PagedState::PagedState(const std::vector<Buffer>& declared, Device* device) : device_(device) {
  for (const Buffer& state : declared) {
    const Dims page =
        map(slice(state->shape, 1), [](const Expr& extent) { return extent.as_int().value(); });
    parts_.push_back({state->type, concat({0}, page), checked_byte_size(state->type, page)});
  }
}

PagedState::~PagedState() {
  for (Part& part : parts_) tw_pages_release(&part.memory);
}

int64_t PagedState::page_bytes() const {
  int64_t bytes = 0;
  for (const Part& part : parts_) bytes += part.page_bytes;
  return bytes;
}

void PagedState::grow_on_device() {
  const int64_t capacity = capacity_ + capacity_ / 2 + 4;
  for (Part& part : parts_) {
    Device::Handle larger = device_->allocate(capacity * part.page_bytes);
    if (pages_ > 0) device_->copy(part.span(0, pages_), {larger.get()});
    part.on_device = std::move(larger);
  }
  capacity_ = capacity;
}

int64_t PagedState::add_page() {
  if (device_ != nullptr && pages_ == capacity_) grow_on_device();
  for (Part& part : parts_) {
    if (device_ == nullptr &&
        tw_pages_reserve(&part.memory, (pages_ + 1) * part.page_bytes) == nullptr)
      fail("out of memory for a cache of {} bytes", (pages_ + 1) * page_bytes());
  }
  for (Part& part : parts_) ++part.dims[0];
  if (device_ != nullptr) clear_page(pages_);
  return pages_++;
}

void PagedState::copy_page(int64_t from, int64_t to) {
  for (const Part& part : parts_) {
    char* start = static_cast<char*>(part.memory.start);
    if (device_ != nullptr) {
      if (from != to) device_->copy(part.span(from), part.span(to));
    } else {
      std::copy_n(start + from * part.page_bytes, part.page_bytes, start + to * part.page_bytes);
    }
  }
}

void PagedState::clear_page(int64_t page) {
  for (const Part& part : parts_) {
    if (device_ != nullptr) {
      device_->clear(part.span(page));
    } else {
      std::fill_n(static_cast<char*>(part.memory.start) + page * part.page_bytes, part.page_bytes,
                  0);
    }
  }
}

std::vector<TensorView> PagedState::views() const {
  return map(parts_, [&](const Part& part) {
    return device_ != nullptr ? TensorView{part.type, part.dims, part.on_device.get(), true, true}
                              : TensorView{part.type, part.dims, part.memory.start};
  });
}

}  // namespace tw

#include "execute/paged_state.h"

#include "support/error.h"

namespace tw {

PagedState::PagedState(const std::vector<Buffer>& declared) {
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

int64_t PagedState::add_page() {
  for (Part& part : parts_) {
    if (tw_pages_reserve(&part.memory, (pages_ + 1) * part.page_bytes) == nullptr)
      fail("out of memory for a cache of {} bytes", (pages_ + 1) * page_bytes());
  }
  for (Part& part : parts_) ++part.dims[0];
  return pages_++;
}

void PagedState::copy_page(int64_t from, int64_t to) {
  for (const Part& part : parts_) {
    char* start = static_cast<char*>(part.memory.start);
    std::copy_n(start + from * part.page_bytes, part.page_bytes, start + to * part.page_bytes);
  }
}

void PagedState::clear_page(int64_t page) {
  for (const Part& part : parts_)
    std::fill_n(static_cast<char*>(part.memory.start) + page * part.page_bytes, part.page_bytes, 0);
}

std::vector<TensorView> PagedState::views() const {
  return map(parts_,
             [](const Part& part) { return TensorView{part.type, part.dims, part.memory.start}; });
}

}  // namespace tw

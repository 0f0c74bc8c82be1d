#include "runtime/arena.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>

namespace {

constexpr std::int64_t kHugePage = std::int64_t{2} << 20;
/// A multiple of every common page size.
constexpr std::int64_t kSmallPage = std::int64_t{64} << 10;
/// A padding's masked loads start before their array. On a page that is not mapped, each would take
/// hundreds of cycles.
constexpr std::int64_t kMargin = 256;
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 46;

char* map_aligned(std::size_t bytes, std::size_t alignment) {
  void* mapped =
      mmap(nullptr, bytes + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapped) % alignment;
  char* start = static_cast<char*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  munmap(start + bytes, alignment - head);
  return start;
}

/// Gives up `old` after moving its content to `to`.
void move_pages(TwPages* old, void* to) {
  if (old->start == nullptr) return;
  const auto bytes = static_cast<std::size_t>(old->bytes);
#ifdef MREMAP_FIXED
  if (mremap(old->start, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED) return;
#endif
  std::memcpy(to, old->start, bytes);
  tw_pages_release(old);
}

}  // namespace

void* tw_pages_reserve(TwPages* pages, std::int64_t bytes) {
  if (bytes < 0 || bytes > kMaxBytes) return nullptr;
  if (pages->start != nullptr && bytes <= pages->bytes) return pages->start;
  // Growing by a share of the size keeps the cost of many small steps linear.
  bytes += pages->bytes / 4;
  const std::int64_t page = bytes >= kHugePage / 2 ? kHugePage : kSmallPage;
  const auto size = static_cast<std::size_t>((bytes / page + 1) * page);
  void* start = map_aligned(size, static_cast<std::size_t>(page));
  if (start == nullptr) return nullptr;
  move_pages(pages, start);
  *pages = {start, static_cast<std::int64_t>(size)};
#ifdef MADV_HUGEPAGE
  if (page == kHugePage) madvise(pages->start, size, MADV_HUGEPAGE);
#endif
  return pages->start;
}

void tw_pages_release(TwPages* pages) {
  if (pages->start != nullptr) munmap(pages->start, static_cast<std::size_t>(pages->bytes));
  *pages = {};
}

void* tw_arena_reserve(TwArena* arena, std::int64_t region, std::int64_t bytes) {
  if (region >= arena->count) {
    void* grown =
        std::realloc(arena->regions, static_cast<std::size_t>(region + 1) * sizeof(TwPages));
    if (grown == nullptr) return nullptr;
    arena->regions = static_cast<TwPages*>(grown);
    while (arena->count <= region) arena->regions[arena->count++] = {};
  }
  if (bytes < 0 || bytes > kMaxBytes) return nullptr;
  if (tw_pages_reserve(&arena->regions[region], bytes + kMargin) == nullptr) return nullptr;
  return tw_arena_start(arena, region);
}

void* tw_arena_start(const TwArena* arena, std::int64_t region) {
  char* pages = static_cast<char*>(arena->regions[region].start);
  return pages == nullptr ? nullptr : pages + kMargin;
}

void tw_arena_release(TwArena* arena) {
  for (std::int64_t i = 0; i < arena->count; ++i) tw_pages_release(&arena->regions[i]);
  std::free(arena->regions);
  *arena = {};
}

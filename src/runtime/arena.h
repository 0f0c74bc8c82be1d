#pragma once

#include <cstdint>

extern "C" {

/// Zeroed pages that only ever grow. Start it as all zeros.
struct TwPages {
  void* start;
  std::int64_t bytes;
};

/// At least `bytes` bytes, on huge pages where that helps. Growing moves the content.
/// Returns null when memory runs out.
void* tw_pages_reserve(TwPages* pages, std::int64_t bytes);
void tw_pages_release(TwPages* pages);

/// The working memory of one call at a time: regions that grow separately. Start it as all zeros.
struct TwArena {
  TwPages* regions;
  std::int64_t count;
};

void* tw_arena_reserve(TwArena* arena, std::int64_t region, std::int64_t bytes);
/// What the region's last reservation returned, or null if it has had none.
void* tw_arena_start(const TwArena* arena, std::int64_t region);
void tw_arena_release(TwArena* arena);

}  // extern "C"

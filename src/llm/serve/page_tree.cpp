#include "llm/serve/page_tree.h"

#include <utility>

#include "ops/attention/page_table.h"

namespace tw::llm {
namespace {

/// The one before the page at `index`.
int64_t parent_at(const HeldPages& held, int64_t index) {
  return index == 0 ? held.root : held.pages[index - 1];
}

}  // namespace

PageTree::PageTree(PagedState& state, const PageLimits& limits, int64_t roots)
    : state_(state), limits_(limits), roots_(roots), pages_(roots) {
  while (state_.pages() < roots) state_.add_page();
}

std::pair<int64_t, int64_t> PageTree::closest_child(int64_t parent,
                                                    std::span<const Token> tokens) const {
  std::pair<int64_t, int64_t> best;
  for (const int64_t child : pages_[parent].children) {
    const int64_t shared = std::ranges::mismatch(tokens, pages_[child].tokens).in1 - tokens.begin();
    if (shared > best.second) best = {child, shared};
  }
  return best;
}

int64_t PageTree::known_length(int64_t root, std::span<const Token> text) const {
  int64_t length = 0;
  for (int64_t page = root, shared = kCachePage; shared == kCachePage; length += shared)
    std::tie(page, shared) = closest_child(page, text.subspan(length));
  return length;
}

void PageTree::catch_up(HeldPages& held, std::span<const Token> text) {
  while (held.length < std::ssize(text)) {
    const int64_t index = held.length / kCachePage;
    const int64_t start = index * kCachePage;
    const auto [page, shared] = closest_child(parent_at(held, index), text.subspan(start));
    if (start + shared <= held.length) return;
    // It may be the text's own last page, which would go if nobody held it.
    hold(page);
    shorten(held, start);
    held.pages.push_back(page);
    held.length += shared;
  }
}

/// A text may write on in a page only where nobody has written yet, and nobody else will.
bool PageTree::must_copy_last(const HeldPages& held) const {
  if (held.length % kCachePage == 0) return false;
  const Page& last = pages_[held.pages.back()];
  return last.holders > 1 || std::ssize(last.tokens) > held.length % kCachePage;
}

int64_t PageTree::missing(const HeldPages& held, int64_t length) const {
  const bool is_last_shared = must_copy_last(held) && pages_[held.pages.back()].holders > 1;
  return ceil_div(length, kCachePage) - std::ssize(held.pages) + (is_last_shared ? 1 : 0);
}

void PageTree::reserve(HeldPages& held, int64_t length) {
  if (must_copy_last(held)) {
    const int64_t original = held.pages.back();
    const Tokens kept = slice(pages_[original].tokens, 0, held.length % kCachePage);
    // If memory is short, the original is evicted for its own copy, and its state is still there.
    shorten(held, held.length - std::ssize(kept));
    const int64_t copy = add_child(pages_[original].parent);
    if (copy != original) state_.copy_page(original, copy);
    pages_[copy].tokens = kept;
    held.pages.push_back(copy);
    held.length += std::ssize(kept);
  }
  while (std::ssize(held.pages) * kCachePage < length)
    held.pages.push_back(add_child(parent_at(held, std::ssize(held.pages))));
}

void PageTree::commit(HeldPages& held, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    int64_t& page = held.pages[held.length++ / kCachePage];
    pages_[page].tokens.push_back(token);
    if (held.length % kCachePage == 0) page = merge_with_twin(page);
  }
  shorten(held, held.length);
}

/// Two texts may fill equal pages side by side, and a third would find the children of only one.
int64_t PageTree::merge_with_twin(int64_t page) {
  Page& own = pages_[page];
  for (const int64_t twin : pages_[own.parent].children) {
    if (twin == page || pages_[twin].tokens != own.tokens) continue;
    hold(twin);
    for (const int64_t child : std::exchange(own.children, {})) {
      pages_[child].parent = twin;
      pages_[twin].children.push_back(child);
    }
    remove(page);
    return twin;
  }
  return page;
}

void PageTree::shorten(HeldPages& held, int64_t length) {
  held.length = std::min(held.length, length);
  for (; std::ssize(held.pages) > ceil_div(held.length, kCachePage); held.pages.pop_back())
    let_go(held.pages.back());
}

int64_t PageTree::add_child(int64_t parent) {
  if (free_.empty() && size() >= limits_.kept && !idle_.empty()) {
    remove(idle_.front());
    idle_.pop_front();
  }
  if (free_.empty()) {
    free_.push_back(state_.add_page());
    pages_.emplace_back();
  }
  const int64_t page = free_.back();
  free_.pop_back();
  pages_[page] = {.parent = parent, .holders = 1};
  pages_[parent].children.push_back(page);
  return page;
}

void PageTree::remove(int64_t page) {
  ensure(pages_[page].children.empty(), "only a leaf may leave the tree of pages");
  std::erase(pages_[pages_[page].parent].children, page);
  free_.push_back(page);
}

void PageTree::hold(int64_t page) {
  if (pages_[page].holders++ == 0) idle_.erase(pages_[page].place_in_idle);
}

void PageTree::let_go(int64_t page) {
  Page& own = pages_[page];
  if (--own.holders > 0) return;
  const auto covers = [&](int64_t other) {
    return other != page &&
           std::ranges::mismatch(own.tokens, pages_[other].tokens).in1 == own.tokens.end();
  };
  if (own.tokens.empty() ||
      (own.children.empty() && std::ranges::any_of(pages_[own.parent].children, covers))) {
    remove(page);
  } else {
    own.place_in_idle = idle_.insert(idle_.end(), page);
  }
}

}  // namespace tw::llm

#pragma once

// Which page holds the state of which tokens. A page's state follows from its tokens and all those
// before them, so the pages form a tree, and texts that start alike share its upper part:
//
//   "You are a"  --  "poet. Write"  --  "a song"      one text holds all three
//                \-  "poet. Read"                     another text copied "poet. " and went on
//
// A page that no text holds stays in the tree until its memory is needed, the least recently used
// first. Since a text lets go of its last page first, that is always a leaf.

#include <list>
#include <span>

#include "execute/paged_state.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The pages that one text holds, for its first `length` tokens and perhaps room for more.
struct HeldPages {
  std::vector<int64_t> pages;
  int64_t length = 0;
  /// Texts share pages only under the same root. There is one for each adapter, and 0 for none.
  int64_t root = 0;
};

struct PageLimits {
  /// The most pages that texts may hold.
  int64_t most = 0;
  /// From this many on, an old page is evicted before a new one is made.
  int64_t kept = 0;
};

class PageTree {
 public:
  /// The first pages are the `roots`. They hold no text, so a call's rows of padding may write
  /// there.
  PageTree(PagedState& state, const PageLimits& limits, int64_t roots);

  /// How many tokens of `text` the tree has.
  int64_t known_length(int64_t root, std::span<const Token> text) const;
  /// Takes over what the tree has of `text`, beyond what is held already.
  void catch_up(HeldPages& held, std::span<const Token> text);
  /// Makes room to write up to `length` tokens. It needs `missing` spare pages for that.
  void reserve(HeldPages& held, int64_t length);
  int64_t missing(const HeldPages& held, int64_t length) const;
  /// Notes that the state of these next tokens has been written, and gives back the other room.
  void commit(HeldPages& held, std::span<const Token> tokens);
  /// Keeps the first `length` tokens at most.
  void shorten(HeldPages& held, int64_t length);

  int64_t held_pages() const { return size() - std::ssize(idle_) - std::ssize(free_); }
  int64_t idle_pages() const { return std::ssize(idle_); }
  int64_t spare_pages() const { return limits_.most - held_pages(); }

 private:
  struct Page {
    int64_t parent = 0;
    std::vector<int64_t> children;
    Tokens tokens;
    int64_t holders = 0;
    /// Valid while it has tokens and no holder.
    std::list<int64_t>::iterator place_in_idle;
  };

  int64_t size() const { return std::ssize(pages_) - roots_; }
  bool must_copy_last(const HeldPages& held) const;
  /// The child that shares the longest start with `tokens`, and that length.
  std::pair<int64_t, int64_t> closest_child(int64_t parent, std::span<const Token> tokens) const;
  int64_t add_child(int64_t parent);
  int64_t merge_with_twin(int64_t page);
  void remove(int64_t page);
  void hold(int64_t page);
  void let_go(int64_t page);

  PagedState& state_;
  PageLimits limits_;
  int64_t roots_;
  std::vector<Page> pages_;
  /// The least recently used comes first.
  std::list<int64_t> idle_;
  std::vector<int64_t> free_;
};

}  // namespace tw::llm

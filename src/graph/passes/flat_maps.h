#pragma once

// Element-wise work that reads and writes all its arrays at one and the same offset, whatever their
// shapes are. Such kernels can share a loop, and can write over what they read.

#include "graph/graph.h"

namespace tw {

class FlatMap {
 public:
  /// Nothing if the node does anything else.
  static std::optional<FlatMap> match(const Node& node);

  /// The arrays that it streams through. It may also read single numbers.
  std::vector<Buffer> streams() const;
  bool reads_a_number_of(const Buffer& array) const;
  bool can_take(const FlatMap& later) const;
  void append(const FlatMap& later);

  /// It stores the results that are among the keys, each to its value.
  Node to_node(const std::map<Buffer, Buffer>& destinations) const;

 private:
  bool add_stage(const Stage& stage);
  Var element_of(const Buffer& array);

  Expr size_;
  Var offset_ = make_index_var("offset");
  std::vector<std::string> origins_;
  /// The stages of one element, which run before the loop.
  Seq numbers_;
  std::vector<std::pair<Buffer, Expr>> formulas_;
  /// What stands for each array's element in the formulas.
  std::map<Buffer, Var> elements_;
};

}  // namespace tw

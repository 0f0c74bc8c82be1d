#pragma once

// What a name in an ONNX graph stands for, and how such values cross branches and loops.

#include "ops/lists.h"

namespace tw::onnx {

/// A sequence is taken apart while the graph is built if its length is known, and is a List if not.
/// An optional is its content, or else nothing. A Map is a vector of values and one of keys, and
/// Maps are a row of values for each, and the keys that they share.
struct Value {
  enum class Kind : std::uint8_t { Nothing, Tensor, Sequence, List, Map, Maps };
  Kind kind = Kind::Nothing;
  std::vector<Buffer> tensors;
  /// Of a List.
  Axes ragged;
  /// Whether the elements, or a map's keys, are the codes of strings.
  bool has_strings = false;

  static Value of(const Buffer& tensor) { return {Kind::Tensor, {tensor}}; }
  static Value of_labels(const Buffer& tensor, bool are_strings) {
    return {Kind::Tensor, {tensor}, {}, are_strings};
  }
  static Value sequence(std::vector<Buffer> items) { return {Kind::Sequence, std::move(items)}; }
  static Value of_list(const List& list);

  bool is_sequence() const { return kind == Kind::Sequence || kind == Kind::List; }
  bool is_map() const { return kind >= Kind::Map; }
  /// Such as "a sequence".
  std::string_view description() const;
  // These fail on a value of another kind.
  const Buffer& tensor() const;
  const std::vector<Buffer>& items() const;
  Expr length() const;
  /// Either kind of sequence as a List. It must not be known to be empty.
  List list(GraphBuilder& graph) const;
  /// Whether `list` would succeed.
  bool can_be_list() const;
};
using Values = std::vector<Value>;

/// The tensors of all the values, and the inverse: values like `outline` that hold these.
std::vector<Buffer> flatten(const Values& values);
Values unflatten(Values outline, const std::vector<Buffer>& tensors);
/// Whether one set of tensors can stand for either value: only their extents may differ.
bool have_one_outline(const Value& a, const Value& b);

/// Turns sequences into Lists where two ways through a branch or a loop would give them different
/// outlines. What it takes is learnt by trying: when `learn` says so, build the construct again.
class ListJoiner {
 public:
  /// Takes note of the values that meet, by position. Returns whether `apply` changes by it.
  bool learn(const Values& a, const Values& b);
  Values apply(GraphBuilder& graph, Values values) const;

 private:
  /// What the items have in common. A null extent is ragged.
  struct Form {
    DType type;
    Exprs shape;

    friend bool operator==(const Form&, const Form&) = default;
  };

  /// Returns false if the sequence's items do not fit the form even so.
  bool widen(std::optional<Form>& form, const Value& sequence) const;

  /// Sizes that are newer than this exist only inside the construct.
  uint64_t first_inner_id_ = static_cast<uint64_t>(next_id());
  std::map<size_t, Form> forms_;
};

}  // namespace tw::onnx

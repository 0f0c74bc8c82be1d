#pragma once

#include <functional>
#include <map>

#include "arith/analyzer.h"
#include "codegen/source/dialect.h"
#include "ir/math.h"

namespace tw {

/// Writes expressions in any dialect, with the meanings that ir/scalar.cpp gives them.
class ExprWriter {
 public:
  /// Bounded indices are held in `index_type`.
  ExprWriter(Dialect& dialect, DType index_type) : dialect_(dialect), index_type_(index_type) {}

  /// The type that `write` gives.
  DType type_of(const Expr& e) const;
  Text write(const Expr& e);
  /// In the held type of `e`, even if it is an index.
  Text write_data(const Expr& e);
  /// An int64 that is known to fit the index type.
  Text write_index(const Expr& e);
  /// An element as it lies in its array.
  Text write_place(const Buffer& buffer, const Expr& index);
  std::string write_store(const Store& store);

  std::map<Var, Text> vars;
  /// An array in the device's memory has no size, and a scalar on the chip has the size 1.
  std::map<Buffer, SourceVariable> buffers;
  /// What is known about indices, and what the locals among them stand for.
  Analyzer known;
  VarMap definitions;

 private:
  bool is_narrowed(const Expr& e) const;
  Bounds bounds_of(const Expr& e) const;
  Text to_bits(const Text& value, DType narrow_float);
  Text from_bits(const Text& bits, DType narrow_float);
  Text narrow(const Text& value, DType type);
  Text write_sum(const Expr& e);
  Text write_cast(const Expr& e);
  Text write_reinterpret(const Expr& e);
  Text write_logic(const Expr& e);
  Text write_load(const Expr& e);
  Text write_choice(const Expr& e, const std::function<Text(const Expr&)>& write_arm);
  Text write_operation(const Expr& e, DType type, const std::vector<Text>& args);
  bool is_safe_as_written(const Expr& e, DType type) const;
  Text call(const std::string& name, const std::function<Routine()>& make,
            const std::vector<Text>& args);

  Dialect& dialect_;
  DType index_type_;
  /// Inside a formula: see formulas.h.
  bool is_formula_ = false;
  /// In an arm that is computed even if it is not chosen: when it is chosen, and what is known
  /// either way.
  struct Guard {
    Text condition;
    Analyzer known;
  };
  std::optional<Guard> guard_;
};

}  // namespace tw

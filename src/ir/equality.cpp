#include "ir/equality.h"

#include "ir/traverse.h"

namespace tw {
namespace {

/// Writes a function as numbers, with variables and buffers numbered in order of appearance.
class Encoder {
 public:
  static std::vector<uint64_t> encode(const Function& func) {
    Encoder encoder;
    encoder.add(func.params.size());
    for (const Param& param : func.params) {
      encoder.add(param.index());
      std::visit([&](const auto& form) { encoder.add(form); }, param);
    }
    encoder.add(func.body);
    return std::move(encoder.code_);
  }

 private:
  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void add(T value) {
    code_.push_back(static_cast<uint64_t>(value));
  }

  template <class T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }

  void add(const std::string& text) { add(std::vector<char>(text.begin(), text.end())); }

  void add(DType type) {
    add(type.kind);
    add(type.bits);
    add(type.lanes);
  }

  /// Returns whether this is its first appearance.
  bool add_identity(int64_t id) {
    const auto [entry, is_new] = numbers_.try_emplace(id, numbers_.size());
    add(entry->second);
    return is_new;
  }

  void add(const Buffer& buffer) {
    if (!add_identity(buffer->id)) return;
    add(buffer->type);
    add(buffer->scope);
    add(buffer->shape);
  }

  void add(const Expr& e) {
    add(e.op());
    add(e.type());
    if (e.op() == Op::Const) add(e->payload);
    if (e.op() == Op::Var) add_identity(e->scalar().integer());
    if (e->buffer) add(e->buffer);
    add(e->args);
  }

  void add(const Annotations& annotations) {
    add(annotations.size());
    for (const auto& [key, value] : annotations) {
      add(key);
      add(value.index());
      std::visit([&](const auto& form) { add(form); }, value);
    }
  }

  void add(const Axis& axis) {
    add(axis.var);
    add(axis.kind);
  }

  void add(const Stmt& stmt) {
    add(stmt->form.index());
    std::visit(Cases{[&](const Seq& seq) { add(seq.buffers); },
                     [&](const For& loop) {
                       add(loop.var);
                       add(loop.kind);
                       add(loop.thread);
                       add(loop.annotations);
                     },
                     [&](const Block& block) {
                       add(block.axes);
                       add(block.annotations);
                     },
                     [&](const Store& store) { add(store.buffer); }, [](const If&) {},
                     [&](const Let& let) { add(let.var); },
                     [&](const Prefetch& hint) { add(hint.buffer); }},
               stmt->form);
    add(own_exprs(stmt));
    add(children(stmt));
  }

  std::vector<uint64_t> code_;
  std::map<int64_t, size_t> numbers_;
};

}  // namespace

bool structural_equal(const Function& a, const Function& b) {
  return Encoder::encode(a) == Encoder::encode(b);
}

uint64_t structural_hash(const Function& func) {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (const uint64_t word : Encoder::encode(func)) hash = (hash + word + 1) * kOddMultiplier;
  return hash;
}

}  // namespace tw

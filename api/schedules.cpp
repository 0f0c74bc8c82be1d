#include "convert.h"

namespace tilewright {
namespace {

tw::Schedule& own(const Schedule& schedule) { return Access::unwrap<tw::Schedule>(schedule); }

// `in` converts an argument, and `out` a result.

tw::BlockRef in(const BlockRef& block) { return Access::unwrap<tw::BlockRef>(block); }
tw::LoopRef in(const LoopRef& loop) { return Access::unwrap<tw::LoopRef>(loop); }
tw::Expr in(const Index& index) { return Access::unwrap<tw::Expr>(index); }
tw::Expr in(const std::optional<Index>& factor) { return factor ? in(*factor) : tw::Expr(); }

tw::BlockOrLoop in(const BlockOrLoop& target) {
  return std::visit([](const auto& handle) { return tw::BlockOrLoop(in(handle)); }, target);
}

template <class T>
auto in(const std::optional<T>& handle) {
  return handle ? std::optional(in(*handle)) : std::nullopt;
}

template <class T>
auto in(const std::vector<T>& items) {
  return tw::map(items, [](const T& item) { return in(item); });
}

BlockRef out(const tw::BlockRef& block) {
  return Access::wrap<BlockRef>(std::make_shared<tw::BlockRef>(block));
}
LoopRef out(const tw::LoopRef& loop) {
  return Access::wrap<LoopRef>(std::make_shared<tw::LoopRef>(loop));
}

Index out(const tw::Expr& e) {
  Index index(0);
  Access::unwrap<tw::Expr>(index) = e;
  return index;
}

template <class T>
auto out(const std::vector<T>& items) {
  return tw::map(items, [](const T& item) { return out(item); });
}

tw::IndexMap in(const IndexMap& index_map) {
  return [&index_map](const tw::Exprs& indices) { return in(index_map(out(indices))); };
}

}  // namespace

Index::Index(std::int64_t value) { Access::fill(*this, std::make_shared<tw::Expr>(value)); }
Index operator+(const Index& a, const Index& b) { return out(in(a) + in(b)); }
Index operator-(const Index& a, const Index& b) { return out(in(a)-in(b)); }
Index operator*(const Index& a, const Index& b) { return out(in(a)*in(b)); }
Index operator/(const Index& a, const Index& b) { return out(in(a) / in(b)); }
Index operator%(const Index& a, const Index& b) { return out(in(a) % in(b)); }

void register_intrinsic(const std::string& name, const PrimFunc& description,
                        const PrimFunc& implementation) {
  guarded([&] {
    tw::register_intrinsic(name, Access::unwrap<tw::Function>(description),
                           Access::unwrap<tw::Function>(implementation));
  });
}

Schedule::Schedule(const PrimFunc& func) {
  guarded([&] {
    Access::fill(*this, std::make_shared<tw::Schedule>(Access::unwrap<tw::Function>(func)));
  });
}

Schedule Schedule::copy() const {
  Schedule other(func());
  own(other) = own(*this);
  return other;
}

PrimFunc Schedule::func() const {
  return Access::wrap<PrimFunc>(std::make_shared<tw::Function>(own(*this).func()));
}
std::string Schedule::trace() const { return own(*this).trace(); }

BlockRef Schedule::get_block(const std::string& name) const {
  return guarded([&] { return out(own(*this).get_block(name)); });
}

Blocks Schedule::get_blocks() const {
  return guarded([&] { return out(own(*this).get_blocks()); });
}

Index Schedule::get_symbol(const std::string& name) const {
  return guarded([&] { return out(own(*this).get_symbol(name)); });
}

Loops Schedule::get_loops(const BlockRef& block) const {
  return guarded([&] { return out(own(*this).get_loops(in(block))); });
}

Blocks Schedule::get_child_blocks(const std::optional<BlockOrLoop>& parent) const {
  return guarded([&] { return out(own(*this).get_child_blocks(in(parent))); });
}

Blocks Schedule::get_output_blocks(const std::optional<BlockRef>& scope) const {
  return guarded([&] { return out(own(*this).get_output_blocks(in(scope))); });
}

Blocks Schedule::get_producers(const BlockRef& block) const {
  return guarded([&] { return out(own(*this).get_producers(in(block))); });
}

Blocks Schedule::get_consumers(const BlockRef& block) const {
  return guarded([&] { return out(own(*this).get_consumers(in(block))); });
}

Loops Schedule::split(const LoopRef& loop, const Factors& factors, bool preserve_unit_iters) {
  return guarded([&] { return out(own(*this).split(in(loop), in(factors), preserve_unit_iters)); });
}

LoopRef Schedule::fuse(const Loops& loops, bool preserve_unit_iters) {
  return guarded([&] { return out(own(*this).fuse(in(loops), preserve_unit_iters)); });
}

void Schedule::reorder(const Loops& loops) {
  guarded([&] { own(*this).reorder(in(loops)); });
}

LoopRef Schedule::add_unit_loop(const BlockOrLoop& target) {
  return guarded([&] { return out(own(*this).add_unit_loop(in(target))); });
}

Loops Schedule::loop_partition(const LoopRef& loop, const Factors& factors,
                               bool preserve_unit_iters) {
  return guarded(
      [&] { return out(own(*this).loop_partition(in(loop), in(factors), preserve_unit_iters)); });
}

void Schedule::parallel(const LoopRef& loop) {
  guarded([&] { own(*this).parallel(in(loop)); });
}

void Schedule::vectorize(const LoopRef& loop) {
  guarded([&] { own(*this).vectorize(in(loop)); });
}

void Schedule::unroll(const LoopRef& loop) {
  guarded([&] { own(*this).unroll(in(loop)); });
}

void Schedule::bind(const LoopRef& loop, const std::string& thread_axis) {
  guarded([&] { own(*this).bind(in(loop), thread_axis); });
}

void Schedule::annotate(const BlockOrLoop& target, const std::string& key,
                        const std::variant<std::int64_t, std::string>& value) {
  guarded([&] { own(*this).annotate(in(target), key, value); });
}

void Schedule::unannotate(const BlockOrLoop& target, const std::string& key) {
  guarded([&] { own(*this).unannotate(in(target), key); });
}

void Schedule::compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops,
                          int index) {
  guarded([&] { own(*this).compute_at(in(block), in(loop), preserve_unit_loops, index); });
}

void Schedule::reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                                  bool preserve_unit_loops, int index) {
  guarded([&] { own(*this).reverse_compute_at(in(block), in(loop), preserve_unit_loops, index); });
}

void Schedule::compute_inline(const BlockRef& block) {
  guarded([&] { own(*this).compute_inline(in(block)); });
}

void Schedule::reverse_compute_inline(const BlockRef& block) {
  guarded([&] { own(*this).reverse_compute_inline(in(block)); });
}

BlockRef Schedule::cache_read(const BlockRef& block, std::size_t read_index,
                              const std::string& scope, const Blocks& consumers) {
  return guarded(
      [&] { return out(own(*this).cache_read(in(block), read_index, scope, in(consumers))); });
}

BlockRef Schedule::cache_write(const BlockRef& block, std::size_t write_index,
                               const std::string& scope, const Blocks& consumers) {
  return guarded(
      [&] { return out(own(*this).cache_write(in(block), write_index, scope, in(consumers))); });
}

BlockRef Schedule::reindex_cache_read(const BlockRef& block, std::size_t read_index,
                                      const std::string& scope, const IndexMap& index_map) {
  return guarded([&] {
    return out(own(*this).reindex_cache_read(in(block), read_index, scope, in(index_map)));
  });
}

BlockRef Schedule::cache_factor(const BlockRef& block, std::size_t read_index,
                                const IndexMap& index_map) {
  return guarded(
      [&] { return out(own(*this).cache_factor(in(block), read_index, in(index_map))); });
}

void Schedule::group_products(const BlockRef& block, std::size_t read_index, const std::string& dot,
                              std::int64_t terms) {
  guarded([&] { own(*this).group_products(in(block), read_index, dot, terms); });
}

void Schedule::infer_blocks() {
  guarded([&] { own(*this).infer_blocks(); });
}

Loops Schedule::get_inner_loops(const BlockRef& block) const {
  return guarded([&] { return out(own(*this).get_inner_loops(in(block))); });
}

LoopRef Schedule::interleave_reduction(const LoopRef& loop, std::int64_t lanes) {
  return guarded([&] { return out(own(*this).interleave_reduction(in(loop), lanes)); });
}

BlockRef Schedule::cache_work(const BlockRef& block, std::size_t read_index) {
  return guarded([&] { return out(own(*this).cache_work(in(block), read_index)); });
}

BlockRef Schedule::cache_padding(const BlockRef& block, std::size_t read_index) {
  return guarded([&] { return out(own(*this).cache_padding(in(block), read_index)); });
}

void Schedule::transform_block_layout(const BlockRef& block, const IndexMap& index_map) {
  guarded([&] { own(*this).transform_block_layout(in(block), in(index_map)); });
}

void Schedule::set_scope(const BlockRef& block, std::size_t write_index, const std::string& scope) {
  guarded([&] { own(*this).set_scope(in(block), write_index, scope); });
}

void Schedule::storage_align(const BlockRef& block, std::size_t write_index, int axis,
                             std::int64_t factor, std::int64_t offset) {
  guarded([&] { own(*this).storage_align(in(block), write_index, axis, factor, offset); });
}

BlockRef Schedule::decompose_reduction(const BlockRef& block, const LoopRef& loop) {
  return guarded([&] { return out(own(*this).decompose_reduction(in(block), in(loop))); });
}

BlockRef Schedule::decompose_padding(const BlockRef& block, const LoopRef& loop) {
  return guarded([&] { return out(own(*this).decompose_padding(in(block), in(loop))); });
}

BlockRef Schedule::rfactor(const LoopRef& loop, int factor_axis, bool mask_tail) {
  return guarded([&] { return out(own(*this).rfactor(in(loop), factor_axis, mask_tail)); });
}

void Schedule::pad_einsum(const BlockRef& block, const std::vector<std::int64_t>& padding) {
  guarded([&] { own(*this).pad_einsum(in(block), padding); });
}

BlockRef Schedule::blockize(const LoopRef& loop, bool preserve_unit_iters) {
  return guarded([&] { return out(own(*this).blockize(in(loop), preserve_unit_iters)); });
}

BlockRef Schedule::blockize(const Blocks& blocks) {
  return guarded([&] { return out(own(*this).blockize(in(blocks))); });
}

void Schedule::tensorize(const BlockOrLoop& target, const std::string& intrinsic,
                         bool preserve_unit_iters) {
  guarded([&] { own(*this).tensorize(in(target), intrinsic, preserve_unit_iters); });
}

void Schedule::transform_layout(const BlockRef& block, const std::string& buffer,
                                const IndexMap& index_map, std::optional<double> pad_value) {
  guarded([&] {
    own(*this).transform_layout(in(block), own(*this).find_buffer(in(block), buffer), in(index_map),
                                pad_value ? tw::Expr(*pad_value) : tw::Expr());
  });
}

}  // namespace tilewright

#include "schedule/motion.h"

#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {

Movable::Movable(const Site& site)
    : outputs(site.outputs()),
      nest(site.own_nest()),
      rest(as_seq(nest.holder())),
      position(index_of(rest.stmts, nest.stmt())) {
  std::erase(rest.stmts, nest.stmt());
  const std::vector<Axis> axes = site.block().axes_of(AxisKind::Spatial);
  for (const Expr& output : outputs) {
    if (axes_at(axes, output->args, output->args, context_at(nest.path)).size() != axes.size()) {
      site.refuse(
          "block '{}' must store to another element of '{}' at each value of its spatial axes.",
          site.block().name, output->buffer->name);
    }
  }
}

Movable detach_producer(const Site& site, const Function& func) {
  Movable producer(site);
  const std::string& name = site.block().name;
  Seq& rest = producer.rest;
  for (const Expr& output : producer.outputs) {
    const Buffer& buffer = output->buffer;
    if (contains(func.params, Param(buffer))) {
      site.refuse("block '{}' writes the output '{}'. Call cache_write on it first.", name,
                  buffer->name);
    }
    if (std::erase(rest.buffers, buffer) == 0) {
      site.refuse(
          "block '{}' shares loops with other blocks, and '{}' outlives those loops. "
          "Move the block before you place others beside it.",
          name, buffer->name);
    }
    if (contains(buffers_written(make_seq(rest.stmts)), buffer) ||
        contains(buffers_read(make_seq(slice(rest.stmts, 0, producer.position))), buffer)) {
      site.refuse("block '{}' must be the only writer of '{}' and come before its readers.", name,
                  buffer->name);
    }
    // Moving the block past a write to one of its inputs would change what it reads.
    size_t end = rest.stmts.size();
    while (end > producer.position && !contains(buffers_read(rest.stmts[end - 1]), buffer)) --end;
    const std::vector<Buffer> overwritten =
        buffers_written(make_seq(slice(rest.stmts, producer.position, end)));
    for (const Buffer& input : buffers_read(site.stmt())) {
      if (contains(overwritten, input)) {
        site.refuse(
            "'{}', which block '{}' reads, is overwritten before '{}' is used. "
            "Call cache_read on it first.",
            input->name, name, buffer->name);
      }
    }
  }
  return producer;
}

void require_outputs_unused(const Site& site, const Stmt& passed) {
  for (const Buffer& buffer : buffers_written(site.stmt())) {
    if (contains(buffers_used(passed), buffer)) {
      site.refuse(
          "block '{}' would write '{}' before an earlier block is done with it. "
          "Call cache_write on it first.",
          site.block().name, buffer->name);
    }
  }
}

bool feeds_every_instance(const Access& write, const Site& consumer, const Expr& load,
                          const Expr& instances, const Function& func) {
  const Buffer& buffer = load->buffer;
  const auto is_certain = [&](const Access& read) {
    return read.indices == load->args && is_true(read.guard) && read.loops.empty();
  };
  const auto is_writer = [&](const Stmt& block) {
    return contains(buffers_written(block), buffer);
  };
  const std::vector<Access> writes = writes_to(buffer, func.body);
  const auto is_alike = [&](const Access& other) {
    return other.indices == writes[0].indices && other.guard == writes[0].guard;
  };
  const OwnNest nest = consumer.own_nest();
  // A temporary starts undefined, so what is certainly read was written by its only writer.
  if (contains(as_seq(nest.holder()).buffers, buffer) &&
      std::ranges::count_if(blocks_in(nest.holder()), is_writer) == 1 &&
      std::ranges::all_of(writes, is_alike) &&
      std::ranges::any_of(accesses_to(buffer, consumer.block().body), is_certain)) {
    return true;
  }
  Analyzer domain = context_at(nest.path);
  const std::vector<Axis> dims = dims_of(buffer);
  Expr written = touched_by(write, dims, domain);
  if (!written) return false;
  for (const Axis& dim : dims) written = written & in_range(dim.var, dim.domain);
  domain.bind(consumer.block().axes);
  return covers(written, dims, {false, load->args, {}, instances}, domain);
}

}  // namespace tw

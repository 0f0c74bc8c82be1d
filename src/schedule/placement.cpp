// compute_at and reverse_compute_at.

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/motion.h"

namespace tw {
namespace {

/// The statements from the sequence that holds the block down to the loop.
Path route_to(const Site& target, const Site& site, const Movable& block) {
  const std::string& name = target.loop().var->name;
  if (contains(site.path(), target.stmt())) {
    target.refuse("loop '{}' already holds block '{}'. Choose a loop of another block.", name,
                  site.block().name);
  }
  Path route = slice(target.path(), index_of(target.path(), block.nest.holder()));
  if (route.empty()) {
    target.refuse(
        "block '{}' can only move further into the loops that it shares, and loop '{}' "
        "is not in there.",
        site.block().name, name);
  }
  for (const Stmt& stmt : route) {
    if (stmt.as<Block>() != nullptr) {
      target.refuse("loop '{}' is inside another block. Choose a loop around that block.", name);
    }
    if (stmt.as<For>() != nullptr && stmt.as<For>()->range.extent == endless())
      target.refuse("no block can move into a 'while'. Choose a loop around it.");
  }
  return route;
}

/// The loop's body with `nest` at the slot `index`, which must be from `first` to `last`.
Seq insert_at(const Site& target, const Stmt& nest, int index, size_t first, size_t last) {
  auto slot = static_cast<size_t>(index);
  if (index == -1) slot = last;
  if (index == -2) slot = first;
  if (slot < first || slot > last) {
    target.refuse("index must be -1, -2, or from {} to {}, but is {}.", first, last, index);
  }
  Seq body = as_seq(target.loop().body);
  body.stmts.insert(body.stmts.begin() + static_cast<std::ptrdiff_t>(slot), nest);
  return body;
}

/// A box of the block's axes around those at which `element` is one that `accesses` reach.
Box box_of_axes(const Block& block, const std::vector<std::pair<Expr, Access>>& accesses,
                const Analyzer& context) {
  const auto in_axes = [&](const std::pair<Expr, Access>& entry) {
    Access access = entry.second;
    const VarMap values = axes_at(block.axes, entry.first->args, access.indices, context);
    access.indices = map(block.axes, [&](const Axis& axis) {
      if (axis.kind == AxisKind::Spatial && values.contains(axis.var)) return values.at(axis.var);
      access.loops.push_back({.var = fresh_copy(axis.var), .range = axis.domain});
      return access.loops.back().var;
    });
    return access;
  };
  return hull(map(accesses, in_axes), block.axes.size(), context);
}

/// What a consumer reads from the loops that it moves into.
struct Supply {
  Expr load;
  /// The last store to the buffer, as seen from the innermost loop on the route that holds it.
  Access write;
  /// Where that store reaches the load's element in the current iteration, in the consumer's axes.
  Expr is_ready;
  bool is_innermost = false;
  /// Whether each element is finished in a single iteration of each loop.
  bool is_final = true;
};

Supply supply_of(const Site& site, const Site& target, const Path& route, const Expr& load) {
  const Buffer& buffer = load->buffer;
  Supply supply{load};
  const For* holder = nullptr;
  Analyzer context = context_at(slice(target.path(), 0, index_of(target.path(), route[0]) + 1));
  for (const Stmt& stmt : route) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || !contains(buffers_written(stmt), buffer)) continue;
    holder = loop;
    context = context_at(slice(target.path(), 0, index_of(target.path(), stmt) + 1));
    supply.is_final &= is_private_to_iterations(buffer, *loop, context);
  }
  const std::vector<Axis> dims = dims_of(buffer);
  supply.write = writes_to(buffer, holder->body).back();
  supply.is_innermost = holder == &target.loop();
  const Expr written = touched_by(supply.write, dims, inside_loops(context, {*holder}));
  if (!written || load->args != filter(load->args, is_index)) {
    target.refuse(
        "cannot tell which elements of '{}' an iteration of loop '{}' finishes for block '{}'. "
        "Choose another loop.",
        buffer->name, holder->var->name, site.block().name);
  }
  supply.is_ready = substitute(written, zip_vars(axis_vars(dims), load->args));
  return supply;
}

/// Refuses if the route is conditional, or if something after it writes an input of the block.
void require_inputs_done(const Site& site, const Path& route, const Movable& consumer) {
  for (size_t i = 0; i + 1 < route.size(); ++i) {
    if (route[i].as<For>() != nullptr) continue;
    if (route[i].as<Seq>() == nullptr)
      site.refuse("the loop is under a condition or a local. Choose a loop further out.");
    const std::vector<Stmt>& stmts = route[i].as<Seq>()->stmts;
    const Stmt later = make_seq(
        slice(stmts, index_of(stmts, route[i + 1]) + 1, i == 0 ? consumer.position : SIZE_MAX));
    for (const Buffer& input : buffers_read(site.stmt())) {
      if (!contains(buffers_written(later), input)) continue;
      site.refuse(
          "'{}', which block '{}' reads, is written after the loop. Choose a loop that "
          "holds the last of its producers.",
          input->name, site.block().name);
    }
  }
}

/// The consumer's new nest, if it can run wherever `driver` is ready.
Stmt nest_driven_by(const Supply& driver, const std::vector<Supply>& supplies, const Site& site,
                    const Expr& instances, const Analyzer& context, bool preserve_unit_loops) {
  const Block& block = site.block();
  const std::vector<Var> reducing = axis_vars(block.axes_of(AxisKind::Reduce));
  const Expr ready = conjuncts_using(driver.is_ready, reducing, false);
  Analyzer domain = context;
  domain.bind(block.axes);
  domain.assume(instances & ready);
  for (const Supply& supply : supplies) {
    for (const Expr& test : conjuncts(supply.is_ready)) {
      if (!contains(conjuncts(ready), test) && !domain.prove(test)) return {};
    }
  }
  return nest_for_box(block, box_of_axes(block, {{driver.load, driver.write}}, context),
                      instances & ready, context, preserve_unit_loops);
}

PrimitiveCall placement_call(const std::string& method, const BlockRef& block, const LoopRef& loop,
                             bool preserve_unit_loops, int index) {
  return {method,
          {{block},
           {loop},
           flag("preserve_unit_loops", preserve_unit_loops, false),
           {index == -1 ? "" : std::to_string(index), "index"}}};
}

}  // namespace

void Schedule::compute_at(const BlockRef& block, const LoopRef& loop, bool preserve_unit_loops,
                          int index) {
  const Site site(func_, "compute_at", block);
  const Site target(func_, "compute_at", loop);
  const Movable producer = detach_producer(site, func_);
  const Path route = route_to(target, site, producer);
  const std::vector<Buffer> buffers = buffers_written(site.stmt());
  const Stmt elsewhere = without(make_seq(producer.rest.stmts), target.loop().body);
  std::vector<std::pair<Expr, Access>> reads;
  for (const Expr& output : producer.outputs) {
    for (const Access& read : accesses_to(output->buffer, target.loop().body))
      reads.emplace_back(output, read);
  }
  if (reads.empty() || overlap(buffers_read(elsewhere), buffers)) {
    target.refuse(
        "loop '{}' must hold every reader of what block '{}' writes. Move the readers "
        "there first, or choose a loop around them all.",
        loop.var->name, site.block().name);
  }
  // Shared memory holds what all the threads of a block read.
  std::vector<For> threads;
  for (const Stmt& stmt : std::ranges::all_of(buffers, is_shared) ? route : Path()) {
    const For* outer = stmt.as<For>();
    if (outer != nullptr &&
        (outer->thread.starts_with("threadIdx") || outer->thread.starts_with("vthread")))
      threads.push_back(*outer);
  }
  for (auto& [output, read] : reads) read.loops = concat(threads, read.loops);
  const Analyzer context = inside_loops(target.context(), {target.loop()});
  const Stmt nest = nest_for_box(site.block(), box_of_axes(site.block(), reads, context),
                                 instances_of(site), context, preserve_unit_loops);
  const std::vector<Stmt> stmts = as_seq(target.loop().body).stmts;
  size_t first_reader = 0;
  while (!overlap(buffers_read(stmts[first_reader]), buffers)) ++first_reader;
  Seq body = insert_at(target, nest, index, 0, first_reader);
  body.buffers = concat(body.buffers, buffers);
  const Stmt filled = wrap_in_loops({target.loop()}, make_stmt(std::move(body)));
  commit(producer.nest.holder(), replace(make_stmt(producer.rest), target.stmt(), filled),
         placement_call("compute_at", block, loop, preserve_unit_loops, index));
}

void Schedule::reverse_compute_at(const BlockRef& block, const LoopRef& loop,
                                  bool preserve_unit_loops, int index) {
  const Site site(func_, "reverse_compute_at", block);
  const Site target(func_, "reverse_compute_at", loop);
  Movable consumer(site);
  const Path route = route_to(target, site, consumer);
  const std::vector<Buffer> inputs = input_buffers(site.stmt());
  const size_t top = index_of(consumer.rest.stmts, route.at(1));
  if (top >= consumer.position || !overlap(buffers_written(target.stmt()), inputs)) {
    target.refuse("loop '{}' must come before block '{}' and hold one of its producers.",
                  loop.var->name, site.block().name);
  }
  require_outputs_unused(site, make_seq(slice(consumer.rest.stmts, top, consumer.position)));
  require_inputs_done(site, route, consumer);

  std::vector<Supply> supplies;
  for (const Buffer& input : inputs) {
    if (!contains(buffers_written(route[1]), input)) continue;
    for (const Access& read : accesses_to(input, make_seq(children(site.stmt())))) {
      if (!read.loops.empty())
        site.refuse("block '{}' reads '{}' in loops of its body. Move it before blockize.",
                    site.block().name, input->name);
      supplies.push_back(supply_of(site, target, route, input[read.indices]));
      if (supplies.back().is_final) continue;
      target.refuse(
          "an element of '{}' may take several iterations of loop '{}' or of one around it. "
          "Choose a loop outside the reduction.",
          input->name, loop.var->name);
    }
  }
  const Expr instances = instances_of(site);
  const Analyzer context = inside_loops(target.context(), {target.loop()});
  Stmt nest;
  for (const Supply& driver : supplies) {
    const Access whole = writes_to(driver.load->buffer, route[1]).back();
    if (nest || !driver.is_innermost ||
        !feeds_every_instance(whole, site, driver.load, instances, func_))
      continue;
    nest = nest_driven_by(driver, supplies, site, instances, context, preserve_unit_loops);
  }
  if (!nest) {
    target.refuse(
        "each instance of block '{}' must find all that it reads in one iteration of loop '{}'. "
        "Choose a loop further out, or use compute_at on the producer.",
        site.block().name, loop.var->name);
  }

  const std::vector<Stmt> stmts = as_seq(target.loop().body).stmts;
  size_t first = stmts.size();
  while (!overlap(buffers_written(stmts[first - 1]), inputs)) --first;
  Seq body = insert_at(target, nest, index, first, stmts.size());
  const std::vector<Buffer> needed =
      buffers_used(without(make_seq(consumer.rest.stmts), target.loop().body));
  for (const Supply& supply : supplies) {
    const Buffer& buffer = supply.load->buffer;
    if (!contains(needed, buffer) && std::erase(consumer.rest.buffers, buffer) != 0)
      body.buffers.push_back(buffer);
  }
  const Stmt filled = wrap_in_loops({target.loop()}, make_stmt(std::move(body)));
  commit(consumer.nest.holder(), replace(make_stmt(consumer.rest), target.stmt(), filled),
         placement_call("reverse_compute_at", block, loop, preserve_unit_loops, index));
}

}  // namespace tw

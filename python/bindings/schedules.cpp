#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "interruptible.h"
#include "schedule/schedule.h"
#include "values.h"

namespace tw::python {
namespace {

std::optional<Expr> try_index(nb::handle object) {
  if (nb::isinstance<Expr>(object)) return nb::cast<Expr>(object);
  if (nb::isinstance<LoopRef>(object)) return nb::cast<LoopRef>(object).var;
  int64_t value = 0;
  if (PyIndex_Check(object.ptr()) == 0 || !nb::try_cast(object, value)) return std::nullopt;
  return Expr(value);
}

Expr to_index(nb::handle object) {
  const std::optional<Expr> index = try_index(object);
  if (!index || index->type() != kIndex) fail_expected("a whole number or an index", object);
  return *index;
}

nb::object from_index(const Expr& index) {
  return index.as_int() ? nb::cast(*index.as_int()) : nb::cast(index);
}

IndexMap to_index_map(nb::handle function) {
  if (PyCallable_Check(function.ptr()) == 0)
    fail_expected("an index map, such as lambda i, j: (j, i)", function);
  return [function](const Exprs& indices) -> Exprs {
    try {
      const nb::object result = function(*nb::cast(indices));
      return try_index(result) ? Exprs{to_index(result)} : map(items_of(result), to_index);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      fail("the index map failed on {} indices: {}", indices.size(),
           nb::str(error.value()).c_str());
    }
  };
}

/// A primitive's argument of type T. A block's name stands for the block.
template <class T>
T convert(const Schedule& sch, nb::handle object) {
  if constexpr (std::is_same_v<T, BlockRef>) {
    return nb::isinstance<nb::str>(object) ? sch.get_block(convert<std::string>(sch, object))
                                           : expect<T>(object, "a block or its name");
  } else if constexpr (std::is_same_v<T, LoopRef>) {
    return expect<T>(object, "a loop, as from get_loops");
  } else if constexpr (std::is_same_v<T, BlockOrLoop>) {
    return nb::isinstance<LoopRef>(object) ? T(nb::cast<LoopRef>(object))
                                           : T(convert<BlockRef>(sch, object));
  } else if constexpr (std::is_same_v<T, Expr>) {
    return object.is_none() ? Expr() : to_index(object);
  } else if constexpr (std::is_same_v<T, IndexMap>) {
    return to_index_map(object);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return expect<T>(object, "a string");
  } else if constexpr (std::is_same_v<T, bool>) {
    return expect<T>(object, "True or False");
  } else if constexpr (std::is_integral_v<T>) {
    return expect<T>(object, std::is_signed_v<T> ? "a whole number" : "a position from 0");
  } else {
    // What is left is optional, or a list.
    using Item = typename T::value_type;
    if (object.is_none()) return {};
    if constexpr (std::is_same_v<T, std::optional<Item>>) {
      return convert<Item>(sch, object);
    } else {
      return map(items_of(object), [&](nb::handle item) { return convert<Item>(sch, item); });
    }
  }
}

template <class>
using HandleFor = nb::handle;

template <class Result, class... Args>
auto converting(Result (Schedule::*method)(Args...)) {
  return [method](Schedule& sch, HandleFor<Args>... args) {
    const DefaultFloatMode mode;
    return (sch.*method)(convert<std::remove_cvref_t<Args>>(sch, args)...);
  };
}

template <class Result, class Arg>
auto converting(Result (Schedule::*query)(Arg) const) {
  return [query](const Schedule& sch, nb::handle arg) {
    return (sch.*query)(convert<std::remove_cvref_t<Arg>>(sch, arg));
  };
}

/// None is let in, so that `convert` is the one to reject it.
auto arg(const char* name) { return nb::arg(name).none(); }

BufferIndex to_buffer_index(const Schedule& sch, const BlockRef& block, nb::handle buffer) {
  if (nb::isinstance<nb::str>(buffer))
    return sch.find_buffer(block, convert<std::string>(sch, buffer));
  const auto pair =
      nb::isinstance<nb::tuple>(buffer) ? items_of(buffer) : std::vector<nb::object>();
  const std::string kind = pair.size() == 2 ? convert<std::string>(sch, pair[0]) : "";
  if (kind != "read" && kind != "write")
    fail_expected(R"(a buffer's name, ("read", index) or ("write", index))", buffer);
  return {kind == "write", convert<size_t>(sch, pair[1])};
}

void transform_layout(Schedule& sch, nb::handle block, nb::handle buffer, nb::handle index_map,
                      nb::handle pad_value) {
  const DefaultFloatMode mode;
  const auto owner = convert<BlockRef>(sch, block);
  const Expr pad = pad_value.is_none()
                       ? Expr()
                       : try_index(pad_value).value_or(expect<double>(pad_value, "a number"));
  sch.transform_layout(owner, to_buffer_index(sch, owner, buffer), to_index_map(index_map), pad);
}

void annotate(Schedule& sch, nb::handle target, nb::handle key, nb::handle value) {
  using Value = Annotations::mapped_type;
  // As in a script, anything but a whole number is kept as its text.
  const std::optional<Expr> index = try_index(value);
  const std::optional<int64_t> whole = index ? index->as_int() : std::nullopt;
  sch.annotate(convert<BlockOrLoop>(sch, target), convert<std::string>(sch, key),
               whole ? Value(*whole) : Value(convert<std::string>(sch, nb::str(value))));
}

BlockRef blockize(Schedule& sch, nb::handle target, nb::handle preserve_unit_iters) {
  if (!nb::isinstance<LoopRef>(target)) return sch.blockize(convert<Blocks>(sch, target));
  return sch.blockize(nb::cast<LoopRef>(target), convert<bool>(sch, preserve_unit_iters));
}

nb::object get(const Schedule& sch, nb::handle handle) {
  return std::visit([&](const auto& target) { return nb::cast(sch.get(target)); },
                    convert<BlockOrLoop>(sch, handle));
}

void define_arithmetic(nb::handle type) {
  const auto define = [&](const std::string& name, Op op, bool is_reflected) {
    const auto apply = [op, is_reflected](nb::handle self, nb::handle other) {
      const Exprs args = {to_index(is_reflected ? other : self),
                          to_index(is_reflected ? self : other)};
      if ((op == Op::FloorDiv || op == Op::FloorMod) && args[1].as_int() == 0)
        fail("an index cannot be divided by zero");
      return make_op(op, args);
    };
    nb::cpp_function_def(apply, nb::scope(type), nb::name(name.c_str()), nb::is_method());
  };
  for (const auto& [name, op] : {std::pair{"add", Op::Add},
                                 {"sub", Op::Sub},
                                 {"mul", Op::Mul},
                                 {"floordiv", Op::FloorDiv},
                                 {"mod", Op::FloorMod}}) {
    define(fmt::format("__{}__", name), op, false);
    define(fmt::format("__r{}__", name), op, true);
  }
  nb::cpp_function_def([](nb::handle self) { return -to_index(self); }, nb::scope(type),
                       nb::name("__neg__"), nb::is_method());
}

void bind_handles(nb::module_& module) {
  // Python would otherwise take `if i == 0` in an index map as false for every index.
  const auto undecided = [](const Expr& e, const nb::args& /*other*/) -> bool {
    fail("the index '{}' has no value yet, so it cannot be tested", to_script(e));
  };
  define_arithmetic(nb::class_<Expr>(module, "Index", "Arithmetic on indices and symbolic sizes.")
                        .def("__repr__", [](const Expr& e) { return to_script(e); })
                        .def("__bool__", undecided)
                        .def("__eq__", undecided));
  define_arithmetic(
      nb::class_<LoopRef>(module, "LoopRef", "A handle to a loop of a schedule.")
          .def("__repr__", [](const LoopRef& loop) { return "<loop " + loop.var->name + ">"; })
          .def("__eq__", std::equal_to<LoopRef>(), nb::is_operator())
          .def("__hash__", [](const LoopRef& loop) { return loop.var->payload; }));
  nb::class_<BlockRef>(module, "BlockRef", "A handle to a block of a schedule.")
      .def("__eq__", std::equal_to<BlockRef>(), nb::is_operator())
      .def("__hash__", [](const BlockRef& block) { return block.id; });
  nb::class_<For>(module, "Loop")
      .def_prop_ro("name", [](const For& loop) { return loop.var->name; })
      .def_prop_ro("min", [](const For& loop) { return from_index(loop.range.min); })
      .def_prop_ro("extent", [](const For& loop) { return from_index(loop.range.extent); });
  nb::class_<Block>(module, "Block").def_ro("name_hint", &Block::name);
}

/// A schedule has one function, which TVM's programs call "main" unless they have named it.
BlockRef get_block(const Schedule& sch, nb::handle name, nb::handle func_name) {
  const auto wanted = convert<std::optional<std::string>>(sch, func_name).value_or("main");
  if (wanted != "main" && wanted != sch.func().name)
    fail("this schedule is for '{0}'. For '{1}', schedule module['{1}']", sch.func().name, wanted);
  return sch.get_block(convert<std::string>(sch, name));
}

void bind_queries(nb::class_<Schedule>& type) {
  type.def("get", get, arg("handle"))
      .def("get_blocks", &Schedule::get_blocks)
      .def("get_block", get_block, arg("name"), arg("func_name") = nb::none())
      .def("get_sblock", get_block, arg("name"), arg("func_name") = nb::none())
      .def("get_symbol", converting(&Schedule::get_symbol), arg("name"))
      .def("get_loops", converting(&Schedule::get_loops), arg("block"))
      .def("get_inner_loops", converting(&Schedule::get_inner_loops), arg("block"))
      .def("get_child_blocks", converting(&Schedule::get_child_blocks),
           arg("block_or_loop") = nb::none())
      .def("get_output_blocks", converting(&Schedule::get_output_blocks),
           arg("scope_block") = nb::none())
      .def("get_producers", converting(&Schedule::get_producers), arg("block"))
      .def("get_consumers", converting(&Schedule::get_consumers), arg("block"));
}

void bind_loop_primitives(nb::class_<Schedule>& type) {
  const auto preserve = arg("preserve_unit_iters") = true;
  type.def("split", converting(&Schedule::split), arg("loop"), arg("factors"), preserve,
           arg("disable_predication") = false)
      .def(
          "fuse",
          [](Schedule& sch, const nb::args& loops, nb::handle preserve_unit_iters) {
            return sch.fuse(convert<Loops>(sch, loops), convert<bool>(sch, preserve_unit_iters));
          },
          nb::arg("loops"), preserve)
      .def("reorder",
           [](Schedule& sch, const nb::args& loops) { sch.reorder(convert<Loops>(sch, loops)); })
      .def("add_unit_loop", converting(&Schedule::add_unit_loop), arg("block_or_loop"))
      .def("loop_partition", converting(&Schedule::loop_partition), arg("loop"), arg("factors"),
           preserve)
      .def("parallel", converting(&Schedule::parallel), arg("loop"))
      .def("vectorize", converting(&Schedule::vectorize), arg("loop"))
      .def("unroll", converting(&Schedule::unroll), arg("loop"))
      .def("bind", converting(&Schedule::bind), arg("loop"), arg("thread_axis"))
      .def("annotate", annotate, arg("block_or_loop"), arg("ann_key"), arg("ann_val"))
      .def("unannotate", converting(&Schedule::unannotate), arg("block_or_loop"), arg("ann_key"))
      .def("rfactor", converting(&Schedule::rfactor), arg("loop"), arg("factor_axis"),
           nb::kw_only(), arg("mask_tail") = false)
      .def("interleave_reduction", converting(&Schedule::interleave_reduction), arg("loop"),
           arg("lanes"))
      .def("blockize", blockize, arg("target"), preserve)
      .def("tensorize", converting(&Schedule::tensorize), arg("block_or_loop"),
           arg("tensor_intrin"), preserve);
}

void bind_block_primitives(nb::class_<Schedule>& type) {
  const auto block = arg("block");
  const auto scope = arg("storage_scope");
  type.def("compute_at", converting(&Schedule::compute_at), block, arg("loop"),
           arg("preserve_unit_loops") = false, arg("index") = -1)
      .def("reverse_compute_at", converting(&Schedule::reverse_compute_at), block, arg("loop"),
           arg("preserve_unit_loops") = false, arg("index") = -1)
      .def("compute_inline", converting(&Schedule::compute_inline), block)
      .def("reverse_compute_inline", converting(&Schedule::reverse_compute_inline), block)
      .def("cache_read", converting(&Schedule::cache_read), block, arg("read_buffer_index"), scope,
           arg("consumer_blocks") = nb::none())
      .def("cache_write", converting(&Schedule::cache_write), block, arg("write_buffer_index"),
           scope, arg("consumer_blocks") = nb::none())
      .def("reindex_cache_read", converting(&Schedule::reindex_cache_read), block,
           arg("read_buffer_index"), scope, arg("index_map"))
      .def("transform_layout", transform_layout, block, arg("buffer"), arg("index_map"),
           arg("pad_value") = nb::none())
      .def("transform_block_layout", converting(&Schedule::transform_block_layout), block,
           arg("index_map"))
      .def("set_scope", converting(&Schedule::set_scope), block, arg("buffer_index"), scope)
      .def("storage_align", converting(&Schedule::storage_align), block, arg("buffer_index"),
           arg("axis"), arg("factor"), arg("offset"))
      .def("decompose_reduction", converting(&Schedule::decompose_reduction), block, arg("loop"))
      .def("cache_padding", converting(&Schedule::cache_padding), block, arg("read_buffer_index"))
      .def("cache_work", converting(&Schedule::cache_work), block, arg("read_buffer_index"))
      .def("cache_factor", converting(&Schedule::cache_factor), block, arg("read_buffer_index"),
           arg("index_map"))
      .def("group_products", converting(&Schedule::group_products), block, arg("read_buffer_index"),
           arg("dot"), arg("terms"))
      .def("infer_blocks", &Schedule::infer_blocks, InDefaultMode())
      .def("decompose_padding", converting(&Schedule::decompose_padding), block, arg("loop"))
      .def("pad_einsum", converting(&Schedule::pad_einsum), block, arg("padding"));
}

Function to_function(nb::handle func) {
  const nb::object entry = entry_of(func);
  if (nb::isinstance<Schedule>(entry) && !entry.is(func)) return nb::cast<Schedule>(entry).func();
  return *expect<const Function*>(entry, "a PrimFunc");
}

nb::object from_modules(const char* name) {
  return nb::module_::import_("tilewright._modules").attr(name);
}

}  // namespace

void bind_schedules(nb::module_& module, nb::handle error) {
  const nb::exception<ScheduleError> refusal(module, "ScheduleError", error);
  refusal.attr("__module__") = "tilewright";
  refusal.attr("__doc__") = "A primitive was refused. The schedule is as it was.";

  bind_handles(module);
  nb::class_<Schedule> type(module, "Schedule", "Checked rewrites of a function's loops.");
  type.attr("__module__") = "tilewright";
  type.def(
          "__init__",
          [](Schedule* self, nb::handle func) { new (self) Schedule(to_function(func)); },
          arg("func"))
      .def_prop_ro(
          "func", [](const Schedule& sch) { return sch.func(); }, "The function as it is now.")
      .def_prop_ro(
          "mod", [](const Schedule& sch) { return from_modules("module_of")(sch); },
          "The same as an IRModule, which compiles as it is scheduled.")
      .def_prop_ro(
          "trace", [](const Schedule& sch) { return from_modules("Trace")(sch.trace()); },
          "Python that repeats the primitives on `sch`, a schedule of the original.")
      .def(
          "show",
          [](nb::handle self) {
            for (const char* part : {"mod", "trace"}) self.attr(part).attr("show")();
          },
          "Print the function and the trace.")
      .def("copy", [](const Schedule& sch) { return sch; });
  bind_queries(type);
  bind_loop_primitives(type);
  bind_block_primitives(type);

  module.def(
      "register_intrinsic",
      [](nb::handle name, nb::handle description, nb::handle implementation) {
        register_intrinsic(expect<std::string>(name, "a name"), to_function(description),
                           to_function(implementation));
      },
      arg("name"), arg("description"), arg("implementation"),
      "Let `tensorize` replace loops that do what `description` does by `implementation`.");
}

}  // namespace tw::python

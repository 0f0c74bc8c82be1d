#include "ir/printer.h"
#include "ir/usage.h"
#include "script/translator.h"
#include "support/tensor.h"

namespace tw::script {
namespace {

constexpr size_t kMaxRank = 64;

/// The arguments that every way to make a buffer shares, in their order.
enum BufferField : std::uint8_t { Shape, Type, Data, Strides, Offset, Scope };

ScriptValues match_fields(const CallArguments& args, size_t required) {
  return args.match({"shape", "dtype", "data", "strides", "elem_offset", "scope", "align",
                     "offset_factor", "buffer_type", "axis_separators", "annotations", "layout"},
                    required);
}

DType type_of(const ScriptValues& layout) { return layout[Type] ? layout[Type].dtype() : kFloat32; }

std::string scope_of(const ScriptValues& layout) {
  return layout[Scope] && !layout[Scope].text().empty() ? layout[Scope].text() : "global";
}

void collect_names(const SyntaxNode& node, std::set<std::string>& names) {
  if (node.kind == SyntaxNode::Kind::Name || node.kind == SyntaxNode::Kind::String)
    names.insert(node.text);
  for (const SyntaxNode& item : node.items) collect_names(item, names);
}

/// The names in the shapes of the buffers that a function declares at its top.
std::set<std::string> names_in_shapes(const FunctionSyntax& syntax, const Evaluator& eval) {
  std::set<std::string> names;
  for (const SyntaxNode& param : syntax.params) collect_names(param.items[0], names);
  for (const Statement& statement : syntax.body) {
    const std::string function = eval.callee(statement.value);
    if (function != "match_buffer" && function != "alloc_buffer") continue;
    const std::vector<SyntaxNode>& args = statement.value.items;
    for (size_t i = 1; i < args.size(); ++i) {
      const bool is_shape = args[i].kind == SyntaxNode::Kind::Keyword
                                ? args[i].text == "shape"
                                : i == (function == "match_buffer" ? 2 : 1);
      if (is_shape) collect_names(args[i], names);
    }
  }
  return names;
}

}  // namespace

void Translator::parameters(const FunctionSyntax& syntax) {
  for (const SyntaxNode& size : syntax.sizes) {
    eval_.bind(size.text, {eval_.declare_symbol(size.text, kInt64)});
  }
  const std::set<std::string> sizes = names_in_shapes(syntax, eval_);
  params_.resize(syntax.params.size());
  std::set<std::string> seen;
  std::vector<size_t> buffers;
  // Scalars come first, as a shape may use one that is listed after it.
  for (size_t i = 0; i < params_.size(); ++i) {
    const SyntaxNode& param = syntax.params[i];
    const SyntaxNode& note = param.items[0];
    if (param.items[1]) fail_at(param.items[1].at, "expected no default: only helpers have those");
    if (!seen.insert(param.text).second) fail_at(param.at, "'{}' is listed twice", param.text);
    if (!note) fail_at(param.at, "expected a type: T.Buffer(...), T.handle, T.int32 or the like");
    if (eval_.callee(note) == "Buffer") {
      buffers.push_back(i);
      continue;
    }
    const ScriptValue kind =
        eval_.callee(note) == "handle" ? ScriptValue{Builtin{"handle"}} : eval_.evaluate(note);
    if (kind.as<Builtin>() != nullptr && kind.as<Builtin>()->name == "handle") {
      eval_.bind(param.text, {UnmatchedHandle{i}});
      continue;
    }
    const DType type = kind.dtype();
    const Var var = !type.is_integer()           ? make_value_var(param.text, type)
                    : sizes.contains(param.text) ? make_size_var(param.text)
                                                 : make_index_var(param.text);
    params_[i] = var;
    eval_.bind(param.text, {Typed{var, type}});
  }
  for (const size_t i : buffers) {
    const SyntaxNode& param = syntax.params[i];
    const View view = located(param.at, [&] {
      return parameter_buffer(param.text, match_fields(eval_.index_arguments(param.items[0]), 1));
    });
    params_[i] = view.buffer;
    eval_.bind(param.text, {view});
  }
}

Exprs Translator::shape(const ScriptValues& layout) {
  const ScriptValue& value = layout[Shape];
  if (value.items().size() > kMaxRank) fail_at(value.at, "expected at most {} extents", kMaxRank);
  Exprs extents = map(value.items(), [&](const ScriptValue& item) {
    Expr extent = eval_.dimension(item);
    if (extent.as_int().value_or(0) < 0) fail_at(item.at, "expected an extent of at least 0");
    return extent;
  });
  const Dims known = map(extents, [](const Expr& extent) { return extent.as_int().value_or(1); });
  located(value.at, [&] { checked_byte_size(type_of(layout), known); });
  return extents;
}

/// A value that later stores cannot change.
Expr Translator::snapshot(const Expr& index) {
  return loads_in(index).empty() ? index : let("loaded", index);
}

/// Gives symbolic strides and offsets their values, and checks the others.
void Translator::match_layout(const View& view, const ScriptValues& layout) {
  const ScriptValues strides = layout[Strides].items();
  if (!strides.empty() && strides.size() != view.shape.size()) {
    fail_at(layout[Strides].at, "expected {} strides", view.shape.size());
  }
  for (size_t i = 0; i < strides.size(); ++i) {
    const bool matches = eval_.match_index(eval_.dimension(strides[i]), view.strides[i]);
    if (matches || view.shape[i].as_int() == 1 || view.repacked) continue;
    fail_at(strides[i].at,
            "arrays are dense and row-major, so expected the stride {} or a new size",
            to_script(view.strides[i]));
  }
  if (layout[Offset] && !eval_.match_index(eval_.dimension(layout[Offset]), view.offset)) {
    fail_at(layout[Offset].at, "expected the offset {} or a new size", to_script(view.offset));
  }
}

View Translator::parameter_buffer(const std::string& name, const ScriptValues& layout) {
  if (layout[Data]) fail_at(layout[Data].at, "a parameter has its own data; expected None");
  const Exprs extents = shape(layout);
  for (const Expr& extent : extents) {
    if (extent->has_data) fail_at(layout[Shape].at, "expected a shape of constants and sizes");
    eval_.close_symbols(extent);
  }
  View view = View::whole(Buffer(name, type_of(layout), extents, scope_of(layout)));
  match_layout(view, layout);
  return view;
}

Region Translator::region_of(const SyntaxNode& node) {
  const ScriptValue value = eval_.evaluate(node);
  if (const auto* region = value.as<Region>()) return *region;
  if (node.kind != SyntaxNode::Kind::Subscript) {
    if (value.as<View>() == nullptr) value.expected("a handle or a region of a buffer");
    return {value.view(), map(value.view().shape, [](const Expr& e) { return Range{0, e}; })};
  }
  const auto point = [](const ScriptValue& index) { return Range{index.index(), 1}; };
  return {eval_.evaluate(node.items[0]).view(),
          map(eval_.evaluate_indices(node.items[1]).items(), point)};
}

View Translator::match_buffer(const std::string& name, const SyntaxNode& call) {
  CallArguments args = eval_.index_arguments(call);
  if (args.positional.empty()) fail_at(call.at, "expected a handle or a region of a buffer");
  const ScriptValue source = args.positional[0];
  args.positional.erase(args.positional.begin());
  const auto* handle = source.as<UnmatchedHandle>();
  if (handle == nullptr) return match_region(name, region_of(call.items[1]), match_fields(args, 0));
  auto& param = std::get<Buffer>(params_[handle->position]);
  if (param) fail_at(source.at, "this handle is already matched to '{}'", param->name);
  View view = parameter_buffer(name, match_fields(args, 1));
  param = view.buffer;
  return view;
}

View Translator::match_region(const std::string& name, const Region& region,
                              const ScriptValues& layout) {
  const Buffer& source = region.view.buffer;
  if (layout[Type] && layout[Type].dtype() != source->type) {
    fail_at(layout[Type].at, "expected {}, the type of '{}'", source->type.name(), source->name);
  }
  const Exprs actual = map(region.ranges, [](const Range& range) { return range.extent; });
  const Exprs wanted = layout[Shape] ? shape(layout) : actual;
  bool fits = wanted.size() <= actual.size();
  const size_t dropped = actual.size() - wanted.size();
  for (size_t i = 0; fits && i < actual.size(); ++i) {
    const Expr extent = i < dropped ? Expr(1) : wanted[i - dropped];
    fits = eval_.match_index(extent, extent.op() == Op::Var ? snapshot(actual[i]) : actual[i]);
  }
  if (!fits) {
    fail_at(layout[Shape].at, "expected the region's shape {}, or that without leading ones",
            format_shape(actual));
  }
  deepen(1);
  const Exprs start = map(region.ranges, [&](const Range& range) { return snapshot(range.min); });
  View view = region.view.part(start, slice(actual, dropped));
  view.name = name;
  if (view.offset->weight > kMaxWeight) fail("the start of this region is too large an expression");
  match_layout(view, layout);
  return view;
}

View Translator::allocate(const std::string& name, const std::string& function,
                          const SyntaxNode& call) {
  CallArguments args = eval_.index_arguments(call);
  if (function == "allocate") {
    const ScriptValues old =
        args.match({"extents", "dtype", "scope", "condition", "annotations"}, 2);
    args = {call.at, {old[0], old[1]}, {{"scope", old[2]}}};
  }
  const ScriptValues layout = match_fields(args, 1);
  const Exprs extents = map(shape(layout), [&](const Expr& e) { return snapshot(e); });
  const Exprs dense = dense_strides(extents);
  const Exprs strides = layout[Strides].items().empty()
                            ? dense
                            : map(layout[Strides].items(), std::mem_fn(&ScriptValue::index));
  const Expr offset = layout[Offset] ? layout[Offset].index() : Expr(0);
  if (strides.size() != extents.size()) {
    fail_at(layout[Strides].at, "expected {} strides", extents.size());
  }
  const bool is_dense = std::ranges::equal(strides, dense, same_index) && offset.as_int() == 0;
  if (!layout[Data]) {
    for (size_t i = 0; i < strides.size(); ++i) {
      if (strides[i].as_int() != 0 || dense[i].as_int() == 0 || extents[i].as_int() == 1) continue;
      fail_at(layout[Strides].at, "expected strides that keep the elements apart");
    }
    View view = View::whole(Buffer(name, type_of(layout), extents, scope_of(layout)));
    view.repacked = !is_dense;
    own(view.buffer);
    return view;
  }
  const auto* pointer = layout[Data].as<Pointer>();
  const View& source = pointer != nullptr ? pointer->view : layout[Data].view();
  if (source.repacked) fail_at(layout[Data].at, "expected the data of a dense buffer");
  if (source.buffer->type != type_of(layout)) {
    fail_at(layout[Type].at, "expected {}, the type of '{}'", source.buffer->type.name(),
            source.name);
  }
  if (is_dense && extents == source.buffer->shape) return View::whole(source.buffer);
  const Exprs steps = map(strides, [&](const Expr& stride) { return snapshot(stride); });
  return {name, source.buffer, extents, steps, snapshot(offset), std::nullopt};
}

}  // namespace tw::script

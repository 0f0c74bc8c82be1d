#include "import/fx/importer.h"

#include <ranges>

#include "import/fx/call.h"
#include "import/fx/scope.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::fx {
namespace {

const std::map<std::string, Converter>& all_converters() {
  static const std::map<std::string, Converter> all = [] {
    std::map<std::string, Converter> found;
    for (const AtenTable& table : {pointwise_operators(), reduction_operators(), view_operators(),
                                   creation_operators(), indexing_operators(), product_operators(),
                                   window_operators(), normalization_operators()}) {
      for (const auto& [names, convert] : table) {
        for (const auto name : std::views::split(names, ' '))
          found[{name.begin(), name.end()}] = convert;
      }
    }
    return found;
  }();
  return all;
}

Axes order_in_memory(const FxJson& declared, size_t rank) {
  return declared.value("order", axis_range(0, rank));
}

class FxImporter {
 public:
  FxImporter(const FxProgram& program, const std::map<std::string, Dims>& shapes)
      : json_(FxJson::parse(program.text)) {
    const FxJson& inputs = json_.at("inputs");
    for (const auto& [name, dims] : shapes) fix_shape(name, dims);
    // Symbols come first, since a formula of them may stand in any other input's shape.
    for (const FxJson& input : inputs) name_extents(input);
    for (const FxJson& input : inputs) arrays_[input.at("name")] = add_array(input);
    for (const FxJson& input : inputs) read_number(input, arrays_.at(input.at("name")));
    for (const FxJson& input : inputs) view_array(input, arrays_.at(input.at("name")));
    for (const FxJson& constant : json_.at("constants")) {
      const std::string name = constant.at("name");
      scope_.tensors[name] = {program.constants.contains(name)
                                  ? graph_.constant(name, program.constants.at(name))
                                  : declare(constant)};
    }
  }

  Graph import() && {
    for (const FxJson& node : json_.at("nodes")) {
      in_context("in " + origin_of(node), [&] { add_node(node); });
    }
    for (const FxJson& output : json_.at("outputs")) {
      const Buffer value = scope_.tensor(output.at("value"));
      graph_.set_origin("", output.at("name"));
      const Buffer laid_out =
          output.contains("order") ? transpose(graph_, value, output.at("order")) : value;
      if (output.contains("overwrites")) {
        graph_.overwrite(arrays_.at(output.at("overwrites")), laid_out);
      } else {
        graph_.output(output.at("name"), laid_out);
      }
    }
    return std::move(graph_).finish();
  }

  std::map<std::string, std::string> refusals() {
    std::map<std::string, std::string> found;
    for (const FxJson& node : json_.at("nodes")) {
      try {
        add_node(node);
      } catch (const InternalError&) {
        throw;
      } catch (const Error& error) {
        found[node.at("name")] = fmt::format("{}: {}", operator_of(node), error.what());
        scope_.tensors[node.at("name")] =
            map(node.at("results"), [&](const FxJson& result) { return declare(result); });
      }
    }
    return found;
  }

 private:
  static std::string operator_of(const FxJson& node) {
    const std::string name = node.at("operator");
    return name.find("::") == std::string::npos ? "aten." + name : name;
  }

  static std::string origin_of(const FxJson& node) {
    return fmt::format("{} '{}'", operator_of(node), node.at("name").get<std::string>());
  }

  Var new_symbol(const FxJson& formula) const {
    const std::string name = formula.is_string() ? formula.get<std::string>() : "size";
    return make_size_var(name, std::min<int64_t>(json_.at("guesses").value(name, 0), INT32_MAX));
  }

  /// Stands in for a value that is not there.
  Buffer declare(const FxJson& declared) {
    if (declared.is_null()) return {};
    for (const FxJson& formula :
         declared.value("shape", FxJson::array({declared.value("formula", FxJson(0))}))) {
      if (!scope_.knows(formula)) scope_.bind(formula, new_symbol(formula));
    }
    if (!declared.contains("shape")) return {};
    return graph_.declare(parse_dtype(declared.at("type").get<std::string>()).value_or(kFloat32),
                          scope_.shape(declared));
  }

  void fix_shape(const std::string& name, const Dims& dims) {
    const FxJson& inputs = json_.at("inputs");
    const auto input = std::find_if(inputs.begin(), inputs.end(),
                                    [&](const FxJson& each) { return each.at("name") == name; });
    if (input == inputs.end()) fail("a shape is given for '{}', but there is no such input", name);
    if (input->at("shape").size() != dims.size())
      fail("input '{}' has {} dimensions, but its shape is given as {}", name,
           input->at("shape").size(), format_dims(dims));
    graph_.set_origin(fmt::format("input '{}'", name), name);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      require_extents(graph_, {dims[axis]});
      in_context(fmt::format("in the shape of '{}'", name),
                 [&] { scope_.bind(input->at("shape")[axis], dims[axis]); });
    }
  }

  void name_extents(const FxJson& input) {
    for (const FxJson& extent : input.contains("strides") ? FxJson::array() : input.at("shape")) {
      if (extent.is_string() && !scope_.knows(extent)) scope_.bind(extent, new_symbol(extent));
    }
  }

  /// How many elements lie from a strided input's first to its last.
  Expr span_of(const FxJson& input) const {
    int64_t span = 1;
    for (size_t axis = 0; axis < input.at("shape").size(); ++axis) {
      const FxJson& extent = input.at("shape")[axis];
      const FxJson& stride = input.at("strides").at(axis);
      if (!extent.is_number() || !stride.is_number()) return make_size_var("span");
      span += (extent.get<int64_t>() - 1) * stride.get<int64_t>();
    }
    return span;
  }

  Buffer add_array(const FxJson& input) {
    const DType type = type_named(input.at("type"));
    if (input.contains("strides")) return graph_.input(input.at("name"), type, {span_of(input)});
    const Exprs shape = map(input.at("shape"), [&](const FxJson& extent) {
      return extent.is_array() ? new_symbol(extent) : scope_.number(extent);
    });
    return graph_.input(input.at("name"), type, take(shape, order_in_memory(input, shape.size())));
  }

  void read_number(const FxJson& input, const Buffer& array) {
    graph_.set_origin(fmt::format("input '{}'", array->name), array->name);
    if (input.contains("seed")) scope_.seed = array;
    if (!input.contains("formula") || scope_.knows(input.at("formula"))) return;
    scope_.bind(input.at("formula"), number_in(array, input));
  }

  Expr number_in(const Buffer& array, const FxJson& declared) {
    const Expr element = array[Exprs(array.rank(), 0)];
    if (!array->type.is_integer()) return array->type.is_bool() ? element : cast(kFloat64, element);
    if (!declared.value("is_size", false)) return graph_.read_size(element);
    const Var size = new_symbol(declared.at("formula"));
    graph_.define_size(size, element);
    return size;
  }

  void view_array(const FxJson& input, const Buffer& array) {
    graph_.set_origin(fmt::format("input '{}'", array->name), array->name + "_view");
    std::vector<Buffer>& value = scope_.tensors[array->name] = {array};
    if (input.contains("strides")) {
      const auto number = [&](const FxJson& stride) { return scope_.number(stride); };
      value = {
          view_strided(graph_, array, scope_.shape(input), map(input.at("strides"), number), 0)};
      return;
    }
    const Axes order = order_in_memory(input, array.rank());
    for (size_t axis = 0; axis < order.size(); ++axis)
      scope_.bind(input.at("shape").at(order[axis]), array->shape[axis]);
    if (input.contains("order")) value = {transpose(graph_, array, inverse_order(order))};
  }

  /// The same for nodes that are sure to give the same values.
  FxJson identity_of(FxJson node) const {
    node.erase("name");
    const auto rename = [&](FxJson& argument) {
      if (argument.contains("tensor") && scope_.tensor(argument))
        argument = {{"id", scope_.tensor(argument)->id}};
    };
    for (FxJson& argument : node.at("arguments")) {
      rename(argument);
      if (argument.is_array()) std::ranges::for_each(argument, rename);
    }
    return node;
  }

  void add_node(const FxJson& node) {
    const auto converter = all_converters().find(node.at("operator"));
    if (converter == all_converters().end()) fail("the operator is not supported");
    if (node.contains("refusal")) fail("{}", node.at("refusal").get<std::string>());
    const FxJson identity = identity_of(node);
    if (const auto earlier = done_.find(identity); earlier != done_.end()) {
      scope_.tensors[node.at("name")] = earlier->second;
      return;
    }
    graph_.set_origin(origin_of(node), node.at("name"));
    const AtenCall call(scope_, node);
    Tensors results = converter->second(call);
    results.resize(call.result_count());
    for (size_t at = 0; at < results.size(); ++at) {
      if (call.is_used(at)) results[at] = conform(results[at], node.at("results")[at]);
    }
    if (!node.contains("is_random")) done_[identity] = results;
    scope_.tensors[node.at("name")] = results;
  }

  Buffer conform(Buffer result, const FxJson& declared) {
    ensure(static_cast<bool>(result), "an operator lacks one of its results");
    if (declared.contains("formula")) {
      scope_.bind(declared.at("formula"), number_in(result, declared));
      return result;
    }
    const FxJson& shape = declared.at("shape");
    if (result.rank() != shape.size()) result = reshape(graph_, result, scope_.shape(declared));
    for (size_t axis = 0; axis < shape.size(); ++axis)
      scope_.bind(shape[axis], result->shape[axis]);
    return convert(graph_, result, type_named(declared.at("type")));
  }

  FxJson json_;
  FxScope scope_;
  GraphBuilder& graph_ = scope_.graph;
  /// The inputs as they lie in memory.
  std::map<std::string, Buffer> arrays_;
  std::map<FxJson, Tensors> done_;
};

template <class Work>
auto reading_json(const Work& work) {
  try {
    return work();
  } catch (const FxJson::exception& error) {
    fail("the description of the graph is damaged: {}", error.what());
  }
}

}  // namespace

std::vector<std::string> aten_operator_names() {
  return map(all_converters(), [](const auto& entry) { return entry.first; });
}

Graph import_fx(const FxProgram& program, const std::map<std::string, Dims>& shapes) {
  return reading_json([&] { return FxImporter(program, shapes).import(); });
}

std::map<std::string, std::string> find_refusals(const FxProgram& program) {
  return reading_json([&] { return FxImporter(program, {}).refusals(); });
}

}  // namespace tw::fx

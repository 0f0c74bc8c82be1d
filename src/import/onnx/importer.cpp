#include "import/onnx/importer.h"

#include <utility>

#include "arith/estimate.h"
#include "import/onnx/ports.h"
#include "import/onnx/scope.h"

namespace tw::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int kMaxGuessedImports = 8;

const OperatorTable& operators() {
  static const OperatorTable all = [] {
    OperatorTable table;
    for (const auto& family :
         {activation_operators,    algebra_operators,       arrangement_operators,
          attention_operators,     elementwise_operators,   linear_attention_operators,
          microsoft_operators,     movement_operators,      network_operators,
          normalization_operators, ordered_operators,       packing_operators,
          quantization_operators,  random_operators,        recurrent_operators,
          reduction_operators,     resize_operators,        sampling_operators,
          signal_operators,        source_operators,        traditional_operators,
          block_weight_operators,  linear_family_operators, fused_attention_operators,
          expert_operators,        rotary_operators}) {
      table.merge(family());
    }
    return table;
  }();
  return all;
}

std::set<std::string> initializer_names(const ModelProto& model) {
  std::set<std::string> names;
  for (const TensorProto& tensor : model.graph.initializers) names.insert(tensor.name);
  return names;
}

class Importer {
 public:
  Importer(const ModelProto& model, const PinnedShapes& shapes, const OperatorTable& table,
           const Specialization& special = {})
      : import_{model, table, GraphBuilder(special.verdicts)} {
    declared_ = required_inputs(model);
    pin_symbols(declared_, shapes);
    for (const ValueInfo& info : inputs_with_defaults(model)) {
      if (special.shapes.contains(info.name)) declared_.push_back(info);
    }
    for (const ValueInfo& input : declared_) {
      for (ValueInfo& info : tensors_of_input(input)) {
        if (const auto pinned = shapes.find(info.name); pinned != shapes.end())
          info.shape.emplace(pinned->second.begin(), pinned->second.end());
        if (special.shapes.contains(info.name)) info.shape = special.shapes.at(info.name);
        inputs_.push_back(add_input(info));
      }
    }
    if (model.graph.outputs.empty()) fail("the model has no outputs");
  }

  const std::vector<Guess>& guesses() const { return import_.builder.guesses(); }

  Graph run(const PinnedValues& values) {
    const GraphProto& graph = import_.model.graph;
    GraphBuilder& builder = import_.builder;
    Scope scope(import_, graph);
    const std::vector<Buffer> tensors = map(inputs_, [&](const Buffer& input) {
      const auto pinned = values.find(input->name);
      return pinned == values.end() ? input : builder.constant(input->name, pinned->second);
    });
    size_t next = 0;
    for (const ValueInfo& input : declared_) {
      const size_t first = std::exchange(next, next + (input.is_container() ? 2 : 1));
      scope.define(input.name, value_of_input(input, slice(tensors, first, next)));
    }
    const Values results = scope.run();
    for (size_t i = 0; i < results.size(); ++i) add_output(builder, graph.outputs[i], results[i]);
    return std::move(builder).finish();
  }

  Graph signature() {
    std::vector<Buffer> outputs;
    for (const ValueInfo& info : import_.model.graph.outputs) {
      outputs.emplace_back(info.name,
                           info.element_type == 0 ? kFloat32 : coded_type(info.element_type),
                           info.shape ? declared_shape(info, kFloat32) : Exprs());
      if (info.is_container()) outputs.emplace_back(second_tensor_name(info), kInt64, Exprs());
    }
    return {inputs_, outputs};
  }

 private:
  /// Pinning an extent that has a name pins it in every input that is not pinned itself.
  void pin_symbols(const std::vector<ValueInfo>& inputs, const PinnedShapes& shapes) {
    for (const auto& [name, dims] : shapes) {
      const auto info = std::ranges::find(inputs, name, &ValueInfo::name);
      if (info == inputs.end()) {
        fail("a shape is given for '{}', but the inputs are: {}", name,
             join(map(inputs, [](const ValueInfo& input) { return input.name; })));
      }
      if (!info->shape) continue;
      if (info->shape->size() != dims.size())
        fail("input '{}' has {} dimensions, but the shape {} is given", name, info->shape->size(),
             format_dims(dims));
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        const auto& extent = (*info->shape)[axis];
        if (const auto* symbol = std::get_if<std::string>(&extent)) {
          if (!is_anonymous(*symbol)) symbols_.emplace(*symbol, dims[axis]);
        } else if (std::get<int64_t>(extent) != dims[axis]) {
          fail("axis {} of input '{}' is {}, but the shape {} is given", axis, name,
               std::get<int64_t>(extent), format_dims(dims));
        }
      }
    }
  }

  Buffer add_input(const ValueInfo& info) {
    const DType type = in_context(fmt::format("input '{}'", info.name),
                                  [&] { return coded_type(info.element_type); });
    if (!info.shape) {
      throw NeedsInputValues(fmt::format("the model does not say how many dimensions input '{}' "
                                         "has. Give its shape when compiling",
                                         info.name),
                             {});
    }
    return import_.builder.input(info.name, type, declared_shape(info, type));
  }

  Exprs declared_shape(const ValueInfo& info, DType type) {
    Exprs shape;
    for (const auto& extent : *info.shape) {
      const auto* symbol = std::get_if<std::string>(&extent);
      const int64_t guess = guess_extent(type, info.shape->size(), shape.size());
      if (symbol == nullptr) {
        shape.emplace_back(std::get<int64_t>(extent));
      } else if (is_anonymous(*symbol)) {
        shape.push_back(make_size_var(fmt::format("{}_{}", info.name, shape.size()), guess));
      } else {
        shape.push_back(symbols_.emplace(*symbol, make_size_var(*symbol, guess)).first->second);
      }
    }
    return shape;
  }

  Import import_;
  std::vector<ValueInfo> declared_;
  std::vector<Buffer> inputs_;
  std::map<std::string, Expr> symbols_;
};

/// A model that fails under one guess may be meant for the other: one that squeezes its batch away
/// works only on a batch of 1. So the guesses that no call has settled are turned, the last first.
Graph import_with_guesses(const ModelProto& model, const PinnedShapes& shapes,
                          const Specialization& settled, const OperatorTable& table) {
  Specialization trial = settled;
  std::exception_ptr first_failure;
  for (int attempt = 0; attempt < kMaxGuessedImports; ++attempt) {
    Importer importer(model, shapes, table, trial);
    try {
      return importer.run(trial.values);
    } catch (const NeedsInputValues&) {
      throw;
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();
    }
    std::vector<Guess> made = importer.guesses();
    for (; !made.empty() && trial.verdicts.contains(made.back().place); made.pop_back()) {
      if (!settled.verdicts.contains(made.back().place)) trial.verdicts.erase(made.back().place);
    }
    if (made.empty()) break;
    trial.verdicts[made.back().place] = !made.back().holds;
  }
  std::rethrow_exception(first_failure);
}

}  // namespace

bool is_anonymous(std::string_view extent) {
  return extent.empty() || extent == "?" || extent == "None" || extent == "-1";
}

std::vector<ValueInfo> required_inputs(const ModelProto& model) {
  const std::set<std::string> weights = initializer_names(model);
  return filter(model.graph.inputs,
                [&](const ValueInfo& info) { return !weights.contains(info.name); });
}

std::vector<std::string> inputs_of_any_rank(const ModelProto& model, const PinnedShapes& shapes) {
  const auto is_open = [&](const ValueInfo& info) {
    return info.form == ValueInfo::Form::Tensor && !info.shape && !shapes.contains(info.name);
  };
  return map(filter(required_inputs(model), is_open), std::mem_fn(&ValueInfo::name));
}

std::vector<ValueInfo> inputs_with_defaults(const ModelProto& model) {
  const std::set<std::string> weights = initializer_names(model);
  return filter(model.graph.inputs,
                [&](const ValueInfo& info) { return weights.contains(info.name); });
}

OperatorTable operators_with(const CustomOperators& custom) {
  OperatorTable table = operators();
  for (const auto& [name, func] : custom) {
    // The table's names leave the default domain out.
    const size_t colons = name.find("::");
    const bool spells_default =
        colons != std::string::npos && domain_name(name.substr(0, colons)).empty();
    table[spells_default ? name.substr(colons + 2) : name] = custom_operator(func);
  }
  return table;
}

std::vector<std::string> describe_unknown_operators(const ModelProto& model,
                                                    const OperatorTable& table) {
  std::map<std::string, std::vector<const NodeProto*>> missing;
  for (const NodeProto* node : find_unknown_nodes(model, table))
    missing[full_name(*node)].push_back(node);
  return map(missing, [&](const auto& entry) {
    const NodeProto& first = *entry.second[0];
    const auto opset = model.opsets.find(first.domain);
    const bool is_laid_out = first.domain == "com.microsoft.nchwc";
    return fmt::format(
        "{}{}{}{}", label(first),
        opset == model.opsets.end() ? "" : fmt::format(" of opset {}", opset->second),
        entry.second.size() > 1 ? fmt::format(" and {} more like it", entry.second.size() - 1) : "",
        is_laid_out ? " (laid out for one CPU: save the model with ORT_ENABLE_EXTENDED)" : "");
  });
}

void require_known_opset(const ModelProto& model) {
  if (const auto opset = model.opsets.find("");
      opset != model.opsets.end() && opset->second < kOldestOpset) {
    fail(
        "the model uses opset {}, and the oldest supported is {}. onnx.version_converter can "
        "upgrade it",
        opset->second, kOldestOpset);
  }
}

Graph import_model(const ModelProto& model, const PinnedShapes& shapes,
                   const Specialization& special, const CustomOperators& custom) {
  const OperatorTable table = operators_with(custom);
  if (const auto missing = describe_unknown_operators(model, table); !missing.empty())
    fail("the model uses operators that are not supported: {}", join(missing, "; "));
  require_known_opset(model);
  return import_with_guesses(model, shapes, special, table);
}

Graph declared_signature(const ModelProto& model, const PinnedShapes& shapes) {
  Specialization scalars;
  for (const std::string& name : inputs_of_any_rank(model, shapes)) scalars.shapes[name];
  return Importer(model, shapes, operators(), scalars).signature();
}

}  // namespace tw::onnx

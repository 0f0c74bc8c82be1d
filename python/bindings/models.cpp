#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <forward_list>

#include "bindings.h"
#include "interruptible.h"
#include "ports.h"
#include "sources.h"
#include "values.h"

namespace tw::python {
namespace {

using RichPorts = std::map<size_t, onnx::ValueInfo>;

const onnx::ValueInfo* rich_at(const RichPorts& ports, size_t position) {
  const auto found = ports.find(position);
  return found == ports.end() ? nullptr : &found->second;
}

bool is_second_tensor(const RichPorts& ports, size_t position) {
  const onnx::ValueInfo* before = rich_at(ports, position - 1);
  return before != nullptr && before->is_container();
}

/// The arguments and the results of one call.
class ModelCall {
 public:
  ModelCall(const CompiledModel& compiled, nb::handle inputs, nb::handle out)
      : model_(*compiled.model),
        ports_(compiled.ports),
        rich_(ports_),
        cuda_(ports_.rich_outputs.empty() ? cuda_device_of(model_) : std::nullopt),
        inputs_(model_.input_count()),
        outputs_(model_.outputs().size()),
        given_(outputs_.size()) {
    borrowed_.reserve(inputs_.size() + outputs_.size());
    each_entry(inputs, "inputs",
               [&](std::string_view name, nb::handle value) { take(name, value); });
    stays_on_device_ = are_outputs_on_device(inputs_);
    if (out.is_none()) return;
    each_entry(out, "outputs", [&](std::string_view name, nb::handle array) {
      const size_t position = model_.output_position(name);
      if (ports_.rich_outputs.contains(position))
        fail("output '{}' is no array of numbers, so it cannot be given one", name);
      const BorrowedArray& given =
          borrowed_.emplace_back(BorrowedArray::to_write(array, "output", name, cuda_));
      if (given.view().is_on_device != stays_on_device_)
        fail("output '{}' must be on the GPU if an input is, and otherwise on the host", name);
      outputs_[position] = given.tensor();
      given_[position] = nb::borrow(array);
    });
  }

  /// Lets the model allocate each output whose array it may not write while it runs.
  void set_clashing_outputs_aside() {
    for (size_t position = 0; position < outputs_.size(); ++position) {
      if (model_.may_write(position, inputs_, outputs_)) continue;
      outputs_[position] = {};
      given_[position] = {};
    }
  }

  void run(Trace* trace = nullptr) { model_.run(inputs_, outputs_, trace); }

  nb::dict results() {
    nb::dict named;
    for (size_t at = 0; at < outputs_.size(); ++at) {
      if (is_second_tensor(ports_.rich_outputs, at)) continue;
      const onnx::ValueInfo* rich = rich_at(ports_.rich_outputs, at);
      named[model_.outputs()[at]->name.c_str()] =
          rich != nullptr         ? rich_.to_python(*rich, std::span(outputs_).subspan(at))
          : given_[at].is_valid() ? given_[at]
          : stays_on_device_
              ? to_device_array(std::move(outputs_[at]), cuda_.value_or(0), fence_after(model_))
              : to_numpy(std::move(outputs_[at]));
    }
    return named;
  }

 private:
  void take(std::string_view name, nb::handle value) {
    size_t position = model_.input_position(name);
    const onnx::ValueInfo* rich = rich_at(ports_.rich_inputs, position);
    if (rich == nullptr) {
      inputs_[position] =
          borrowed_.emplace_back(BorrowedArray::to_read(value, "input", name, cuda_)).view();
      return;
    }
    for (Tensor& tensor : rich_.to_tensors(*rich, value))
      inputs_[position++] = TensorView::of(converted_.emplace_front(std::move(tensor)));
  }

  const Model& model_;
  const Ports& ports_;
  RichValues rich_;
  std::optional<int> cuda_;
  bool stays_on_device_ = false;
  std::vector<BorrowedArray> borrowed_;
  std::forward_list<Tensor> converted_;
  std::vector<TensorView> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<nb::object> given_;
};

nb::dict run_model(const CompiledModel& compiled, nb::handle inputs, nb::handle out) {
  ModelCall call(compiled, inputs, out);
  interruptibly([&] { call.run(); });
  return call.results();
}

/// For each kernel: its nodes, and when it started, in seconds of `time.monotonic`.
void append_kernel_starts(const Trace& trace, const Model& model, nb::handle list) {
  for (const auto& [tag, time] : trace.points) {
    nb::list nodes;
    for (const std::string& origin : model.calls().at(static_cast<size_t>(tag)).origins)
      nodes.append(to_str(origin));
    list.attr("append")(
        nb::make_tuple(nodes, std::chrono::duration<double>(time.time_since_epoch()).count()));
  }
}

nb::dict run_for_session(const CompiledModel& compiled, nb::handle inputs, nb::handle out,
                         nb::handle poll, nb::handle kernel_starts) {
  ModelCall call(compiled, inputs, out);
  if (!out.is_none()) call.set_clashing_outputs_aside();
  Trace trace;
  {
    const Interruptible unlocked(poll);
    call.run(kernel_starts.is_none() ? nullptr : &trace);
  }
  if (!kernel_starts.is_none())
    append_kernel_starts(trace, trace.model ? *trace.model : *compiled.model, kernel_starts);
  return call.results();
}

nb::list describe_ports(const std::vector<Buffer>& tensors, const RichPorts& ports) {
  const nb::list plain = describe_values(tensors);
  nb::list described;
  for (size_t at = 0; at < tensors.size(); ++at) {
    const onnx::ValueInfo* rich = rich_at(ports, at);
    if (rich != nullptr) {
      described.append(rich->is_container() ? nb::make_tuple(rich->name, rich->type, nb::list())
                                            : nb::make_tuple(rich->name, "string", plain[at][2]));
    } else if (!is_second_tensor(ports, at)) {
      described.append(plain[at]);
    }
  }
  return described;
}

nb::list describe_declared(const std::vector<onnx::ValueInfo>& values) {
  nb::list described;
  for (const onnx::ValueInfo& value : values)
    described.append(nb::make_tuple(to_str(value.name), value.type, value.shape));
  return described;
}

/// What an ONNX file declares: its inputs, those that have defaults, its outputs and its metadata.
nb::tuple declarations(const SourceAndOptions& opened) {
  const auto& file = dynamic_cast<const OnnxSource&>(*opened.source);
  const onnx::Metadata& about = file.metadata();
  const nb::dict entries;
  for (const auto& [key, value] : about.entries) entries[to_str(key)] = to_str(value);
  return nb::make_tuple(
      describe_declared(file.inputs()), describe_declared(file.optional_inputs()),
      describe_declared(file.outputs()),
      nb::make_tuple(to_str(about.producer), to_str(about.graph_name), to_str(about.domain),
                     to_str(about.description), to_str(about.graph_description),
                     about.version.value_or(INT64_MAX), entries));
}

}  // namespace

void bind_models(nb::module_& module) {
  using namespace nb::literals;
  bind_device_arrays(module);
  nb::class_<CompiledModel, Compiled>(module, "Model",
                                      "A compiled model. Several threads may run it at once.")
      .def_prop_ro(
          "inputs",
          [](const CompiledModel& self) {
            return describe_ports(self.model->inputs(), self.ports.rich_inputs);
          },
          "The name, type and shape of each input. An open size is a string.")
      .def_prop_ro(
          "outputs",
          [](const CompiledModel& self) {
            return describe_ports(self.model->outputs(), self.ports.rich_outputs);
          },
          "The same for each output.")
      .def("run", run_model, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "Run on a dict of arrays by input name, and return the outputs by name, in the model's "
           "order.\n\n"
           "`out` gives arrays to write outputs into, in place of new ones.")
      .attr("__module__") = "tilewright";
  module.def("run_for_session", run_for_session, nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none(), nb::arg().none());
  module.def("declarations", declarations);
}

}  // namespace tw::python

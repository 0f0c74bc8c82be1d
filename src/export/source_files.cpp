#include "export/source_files.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "export/web/es_module.h"
#include "export/weights.h"
#include "support/error.h"
#include "target/gpu.h"

namespace tw {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr int kPlanFormat = 1;

std::string_view extension_of(Language language) {
  switch (language) {
    case Language::OpenCl: return "cl";
    case Language::Cuda: return "cu";
    case Language::Metal: return "metal";
    default: return "wgsl";
  }
}

std::string dump(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

/// Each entry of a list gets a line.
std::string to_text(const OrderedJson& plan) {
  std::vector<std::string> fields;
  for (const auto& [key, value] : plan.items()) {
    const bool is_list = value.is_array() && !value.empty();
    fields.push_back(fmt::format(
        "  \"{}\": {}", key,
        is_list ? "[\n    " + join(map(value, dump), ",\n    ") + "\n  ]" : dump(value)));
  }
  return "{\n" + join(fields, ",\n") + "\n}\n";
}

OrderedJson describe_kernel(const DeviceKernel& kernel) {
  OrderedJson buffers = OrderedJson::array();
  for (const auto& [type, is_written] : kernel.bindings)
    buffers.push_back({{"type", type.name()}, {"written", is_written}});
  OrderedJson scalars = OrderedJson::array();
  int64_t offset = 0;
  for (const DType type : kernel.scalars) {
    offset = round_up(offset, type.bytes());
    scalars.push_back({{"type", type.name()}, {"offset", offset}});
    offset += type.bytes();
  }
  return {{"name", kernel.name},
          {"threads", kernel.threads},
          {"bindings", buffers},
          {"scalars", scalars}};
}

class PlanWriter {
 public:
  /// The plan says what a caller must know of these without running it.
  OrderedJson describe(const std::vector<Buffer>& tensors, const std::set<Buffer>& written) {
    OrderedJson list = OrderedJson::array();
    for (const Buffer& tensor : tensors) {
      list.push_back(
          {{"name", tensor->name}, {"type", tensor->type.name()}, {"shape", write(tensor->shape)}});
      if (written.contains(tensor)) list.back()["written"] = true;
    }
    return list;
  }

  OrderedJson write(const std::vector<Step>& steps) {
    OrderedJson list = OrderedJson::array();
    for (const Step& step : steps)
      std::visit([&](const auto& form) { add(form, list); }, step.form);
    return list;
  }

 private:
  /// Names are made unique, sizes and tensors together.
  std::string name_of(int64_t id, const std::string& wanted) {
    const auto [entry, is_new] = names_.try_emplace(id, wanted);
    // Bytes that are no UTF-8 would all be written alike.
    if (is_new)
      std::ranges::replace_if(entry->second, [](char letter) { return (letter & 0x80) != 0; }, '_');
    const std::string stem = entry->second;
    for (int count = 1; is_new && !taken_.insert(entry->second).second; ++count)
      entry->second = fmt::format("{}_{}", stem, count);
    return entry->second;
  }

  std::string name_of(const Buffer& tensor) { return name_of(tensor->id, tensor->name); }

  OrderedJson write(const Exprs& exprs) {
    return OrderedJson(map(exprs, [&](const Expr& e) { return write(e); }));
  }

  OrderedJson write(const Expr& e) {
    const Scalar value = e->scalar();
    if (e.op() == Op::Var) return name_of(static_cast<int64_t>(e->payload), e->name);
    if (e.op() == Op::Load)
      return OrderedJson::array({"load", name_of(e->buffer), write(e->buffer.offset(e->args))});
    if (e.op() == Op::Const && !e.type().is_float())
      return e.type().is_signed() ? OrderedJson(value.integer()) : OrderedJson(value.bits);
    if (e.op() == Op::Const)
      return std::isfinite(value.real())
                 ? OrderedJson(value.real())
                 : OrderedJson::array(
                       {"div", std::isnan(value.real()) ? 0.0 : std::copysign(1.0, value.real()),
                        0.0});
    if (e.op() == Op::Cast) return OrderedJson::array({"cast", e.type().name(), write(e.arg(0))});
    if (e.op() == Op::Reinterpret)
      return OrderedJson::array(
          {"reinterpret", e.type().name(), e.arg(0).type().name(), write(e.arg(0))});
    std::string name(e.type().is_bool() && e.op() == Op::Not ? "not" : info(e.op()).name);
    std::ranges::transform(name, name.begin(),
                           [](char letter) { return static_cast<char>(std::tolower(letter)); });
    OrderedJson operation = write(e->args);
    operation.insert(operation.begin(), name);
    // So a reader can compute in int64 and float64 alone.
    const bool is_exact =
        e.type().is_bool() || e.type() == kInt64 || e.type() == kFloat64 || e.op() == Op::Select;
    return is_exact ? operation : OrderedJson::array({"cast", e.type().name(), operation});
  }

  void add(const ReadExtent& step, OrderedJson& list) {
    list.push_back(
        {{"do", "extent"}, {"name", write(step.var)}, {"input", step.input}, {"axis", step.axis}});
  }

  void add(const ComputeSize& step, OrderedJson& list) {
    list.push_back({{"do", "size"}, {"name", write(step.var)}, {"value", write(step.value)}});
  }

  void add(const Check& step, OrderedJson& list) {
    list.push_back({{"do", "check"},
                    {"condition", write(step.condition)},
                    {"message", step.message},
                    {"values", write(step.values)}});
  }

  void add(const Reserve& step, OrderedJson& list) {
    buffers_[step.region] = step.region + step.turn;
    list.push_back({{"do", "reserve"},
                    {"buffer", write(buffers_[step.region])},
                    {"bytes", write(step.bytes)}});
  }

  void add(const Place& step, OrderedJson& list) {
    OrderedJson place = {
        {"do", "place"}, {"tensor", name_of(step.buffer)}, {"type", step.buffer->type.name()}};
    if (step.home == Home::Input) {
      place["input"] = step.index;
    } else {
      place["shape"] = write(step.buffer->shape);
    }
    if (step.home == Home::Output) place["output"] = step.index;
    if (step.home == Home::Weights) place["weights"] = write(step.offset);
    if (step.home == Home::Arena) place["buffer"] = write(buffers_.at(step.index));
    if (step.home == Home::Arena && step.offset.as_int() != 0) place["offset"] = write(step.offset);
    list.push_back(place);
  }

  void add(const Call& step, OrderedJson& list) {
    const size_t count = step.scalars.size() - 3;
    list.push_back(
        {{"do", "launch"},
         {"kernel", step.kernel},
         {"tensors", map(step.buffers, [&](const Buffer& tensor) { return name_of(tensor); })},
         {"scalars", write(slice(step.scalars, 0, count))},
         {"blocks", write(slice(step.scalars, count))}});
  }

  OrderedJson with_joins(OrderedJson list, const Flow& flow, bool first) {
    OrderedJson sizes = OrderedJson::object();
    OrderedJson tensors = OrderedJson::object();
    for (const Join<Expr>& size : flow.sizes)
      sizes[write(size.name).get<std::string>()] = write(first ? size.first : size.second);
    for (const Join<Buffer>& tensor : flow.tensors)
      tensors[name_of(tensor.name)] = name_of(first ? tensor.first : tensor.second);
    if (!sizes.empty() || !tensors.empty())
      list.push_back({{"do", "assign"}, {"sizes", sizes}, {"tensors", tensors}});
    return list;
  }

  void add(const ControlStep& step, OrderedJson& list) {
    const Flow& flow = step.flow;
    if (flow.is_loop) list = with_joins(list, flow, true);
    OrderedJson control = {{"do", flow.is_loop ? "while" : "if"},
                           {"condition", write(flow.condition)}};
    control["body"] = with_joins(write(step.bodies[0]), flow, !flow.is_loop);
    if (!flow.is_loop) control["else"] = with_joins(write(step.bodies[1]), flow, false);
    list.push_back(control);
  }

  std::map<int64_t, std::string> names_;
  std::set<std::string> taken_;
  std::map<int64_t, Expr> buffers_;
};

std::set<Buffer> tensors_written(const DeviceProgram& program) {
  std::set<Buffer> written;
  walk(program.plan.steps, [&](const Step& step) {
    const auto* call = std::get_if<Call>(&step.form);
    if (call == nullptr) return;
    for (size_t i = 0; i < call->buffers.size(); ++i) {
      if (program.kernels[call->kernel].bindings[i].is_written) written.insert(call->buffers[i]);
    }
  });
  return written;
}

}  // namespace

std::vector<FileContent> source_files(const Program& program, const ExportContent& content) {
  const Gpu& gpu = *content.targets.at(0).gpu;
  const std::string& name = content.name;
  const DeviceProgram& device = program.device.value();
  std::vector<FileContent> files = {
      {fmt::format("{}.{}", name, extension_of(gpu.language)), {Bytes::copy_of(device.source)}}};
  OrderedJson plan = {{"format", kPlanFormat}, {"target", gpu.name}, {"source", files[0].name}};
  if (program.weights.size() > 0) {
    files.push_back({name + ".weights", {bytes_of(program.weights)}});
    plan["weights"] = files[1].name;
  }
  if (const std::optional<LanguageFacts>& facts = content.language)
    plan["language"] = {{"context", facts->context},
                        {"vocabulary", facts->vocabulary},
                        {"page_tokens", facts->page_tokens},
                        {"end_tokens", facts->end_tokens}};
  PlanWriter writer;
  plan["inputs"] = writer.describe(program.interface.inputs, tensors_written(device));
  plan["outputs"] = writer.describe(program.interface.outputs, {});
  plan["kernels"] = map(device.kernels, describe_kernel);
  plan["steps"] = writer.write(device.plan.steps);
  if (gpu.language == Language::Wgsl)
    files = concat(files, webgpu_module(name, program, tensors_written(device), plan));
  files.push_back({"plan.json", {Bytes::copy_of(to_text(plan))}});
  return files;
}

}  // namespace tw

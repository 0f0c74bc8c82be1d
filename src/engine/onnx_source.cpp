#include "engine/onnx_source.h"

#include "engine/ports.h"
#include "engine/variants.h"
#include "graph/builder.h"
#include "import/onnx/check.h"
#include "import/onnx/external_data.h"
#include "import/onnx/operator_names.h"
#include "ir/printer.h"

namespace tw {
namespace {

std::vector<Bytes> list_of(const onnx::Files& files) {
  return concat({files.model}, map(files.external, [](const auto& entry) { return entry.second; }));
}

Digest digest_of_files(const onnx::Files& files) {
  std::vector<std::string> parts = map(list_of(files), digest_of_file);
  for (const auto& [location, bytes] : files.external) parts.push_back(location);
  for (const auto& [name, value] : files.initializers)
    parts.insert(parts.end(), {name, digest_of_tensor(value)});
  return digest_of_parts({parts.begin(), parts.end()});
}

Digest digest_of_variant(const Digest& usual, const onnx::Specialization& special) {
  std::vector<std::string> parts = {usual};
  for (const auto& [name, shape] : special.shapes) {
    parts.insert(parts.end(), {"declared", name});
    for (const auto& extent : shape) {
      parts.push_back(std::visit(
          [&](const auto& form) { return fmt::format("{} {}", extent.index(), form); }, extent));
    }
  }
  for (const auto& [place, holds] : special.verdicts)
    parts.push_back(fmt::format("verdict {} {}", place, holds));
  for (const auto& [name, value] : special.values)
    parts.insert(parts.end(), {"value", name, digest_of_tensor(value)});
  return digest_of_parts({parts.begin(), parts.end()});
}

}  // namespace

OnnxSource::OnnxSource(const std::string& path)
    : proto_(onnx::read_model(path)), digest_(digest_of_files(proto_.files)) {}

OnnxSource::OnnxSource(onnx::Files files, const std::string& folder)
    : proto_(onnx::parse_model(std::move(files))) {
  if (!folder.empty()) onnx::map_external_data(proto_, folder);
  digest_ = digest_of_files(proto_.files);
  for (const auto& [name, value] : proto_.files.initializers) {
    if (std::ranges::count(proto_.graph.initializers, name, &onnx::TensorProto::name) == 0)
      fail("a value is given for '{}', but the model has no such initializer", name);
  }
}

std::set<std::string> OnnxSource::external_files(const std::string& path) {
  return onnx::external_locations(onnx::read_model(path));
}

std::vector<std::string> OnnxSource::operator_names() { return onnx::operator_names(); }

const onnx::ModelProto& OnnxSource::proto() const {
  if (is_unused_.exchange(false)) return proto_;
  const onnx::Files& files = proto_.files;
  if (std::ranges::any_of(list_of(files), is_cut_short) || digest_of_files(files) != digest_)
    fail("the model's file has been overwritten since it was compiled. Compile it again");
  return proto_;
}

void OnnxSource::release_pages() const {
  for (const Bytes& file : list_of(proto_.files)) tw::release_pages(file);
}

Report OnnxSource::check(const Options& options) const {
  const onnx::Findings found = onnx::check_model(proto(), options.shapes, options.ops);
  Report report{found.inputs, found.outputs, found.blockers};
  if (!found.deciding_inputs.empty())
    report.notes.push_back(format_section("compiled for each value of", found.deciding_inputs));
  if (const auto open = onnx::inputs_of_any_rank(proto_, options.shapes); !open.empty())
    report.notes.push_back(format_section("compiled for each rank of", open));
  const std::vector<onnx::ValueInfo> declared = concat(inputs(), outputs());
  if (const auto rich = filter(declared, is_rich); !rich.empty()) {
    const auto describe = [](const onnx::ValueInfo& info) { return info.name + ": " + info.type; };
    report.notes.push_back(format_section("in Python", map(rich, describe)));
  }
  if (found.unchecked_nodes > 0) {
    report.notes.push_back(fmt::format(
        "Only the operators of {} more nodes were checked, since their inputs' shapes are unknown. "
        "onnx.shape_inference may add them.",
        found.unchecked_nodes));
  }
  return report;
}

Graph OnnxSource::graph(const Options& options) const {
  return onnx::import_model(proto(), options.shapes, {}, options.ops);
}

void OnnxSource::require_numbers() const {
  // Each call of a model comes here, and finding the required inputs goes through all the weights.
  const auto has_strings = [](const std::vector<onnx::ValueInfo>& values) {
    return std::ranges::any_of(values, &onnx::ValueInfo::has_strings);
  };
  if (!has_strings(proto_.graph.inputs) && !has_strings(outputs())) return;
  for (const onnx::ValueInfo& value : concat(inputs(), outputs())) {
    if (value.has_strings())
      fail("'{}' holds strings, which only Python can pass. Give the model numbers", value.name);
  }
}

std::optional<Digest> OnnxSource::digest(const Options& options) const {
  std::vector<std::string> parts = {digest_};
  for (const auto& [input, dims] : options.shapes)
    parts.insert(parts.end(), {"shape", input, format_dims(dims)});
  for (const auto& [op, func] : options.ops)
    parts.insert(parts.end(), {"operator", op, to_script(func)});
  return digest_of_parts({parts.begin(), parts.end()});
}

std::shared_ptr<const Model> OnnxSource::load_variant(const Options& options,
                                                      const onnx::Specialization& special) const {
  const onnx::ModelProto& checked = proto();
  std::shared_ptr<const Model> model = load_graph(
      [&] { return onnx::import_model(checked, options.shapes, special, options.ops); },
      make_target(options), build_options(options), digest_of_variant(*digest(options), special));
  release_pages();
  return model;
}

std::shared_ptr<const Model> OnnxSource::load(const Options& options) const {
  std::shared_ptr<const Model> usual;
  Interface interface;
  try {
    usual = load_variant(options, {});
    interface = usual->interface();
  } catch (const NeedsInputValues&) {
    const Graph signature = onnx::declared_signature(proto_, options.shapes);
    interface = {signature.inputs, signature.outputs};
  }
  const auto self = std::static_pointer_cast<const OnnxSource>(shared_from_this());
  return with_variants(interface, usual, onnx::inputs_with_defaults(proto_),
                       onnx::inputs_of_any_rank(proto_, options.shapes),
                       [self, options](const onnx::Specialization& special) {
                         return self->load_variant(options, special);
                       });
}

}  // namespace tw

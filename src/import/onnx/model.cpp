// The field numbers are those of onnx.proto.

#include "import/onnx/model.h"

#include <filesystem>

#include "import/onnx/external_data.h"
#include "import/onnx/node_order.h"
#include "import/onnx/wire.h"
#include "support/error.h"
#include "support/foreign_format.h"

namespace tw::onnx {
namespace {

constexpr int kMaxNesting = 64;

/// Calls `on_field` for each field of the message with this number.
template <class F>
void each_message(Reader message, std::uint32_t number, const F& on_field) {
  while (message.next(number, protozero::pbf_wire_type::length_delimited))
    on_field(message.get_message());
}

std::string last_string(Reader message, std::uint32_t number) {
  std::string text;
  while (message.next(number, protozero::pbf_wire_type::length_delimited))
    text = message.get_string();
  return text;
}

std::optional<int64_t> last_integer(Reader message, std::uint32_t number) {
  std::optional<int64_t> value;
  while (message.next(number, protozero::pbf_wire_type::varint)) value = message.get_int64();
  return value;
}

TensorProto parse_tensor(std::string_view encoded) {
  return {last_string(Reader(encoded.data(), encoded.size()), 8), encoded};
}

TensorProto parse_sparse_tensor(std::string_view encoded) {
  TensorProto tensor;
  for (Reader message(encoded.data(), encoded.size());
       message.next(1, protozero::pbf_wire_type::length_delimited);)
    tensor = parse_tensor(get_bytes(message));
  if (tensor.encoded.empty()) fail("a sparse tensor has no values");
  tensor.sparse = encoded;
  return tensor;
}

DeclaredShape parse_shape(const Reader& message) {
  DeclaredShape shape;
  each_message(message, 1, [&](const Reader& extent) {
    const std::optional<int64_t> value = last_integer(extent, 1);
    if (value >= 0) {
      shape.emplace_back(*value);
    } else {
      shape.emplace_back(last_string(extent, 2));
    }
  });
  return shape;
}

ValueInfo parse_type(const Reader& message, int depth) {
  using enum ValueInfo::Form;
  if (depth > kMaxNesting) fail("its types are nested more than {} deep", kMaxNesting);
  ValueInfo info;
  const auto code_in = [](const Reader& type) {
    return static_cast<int32_t>(last_integer(type, 1).value_or(0));
  };
  const auto contents = [&](const Reader& type, std::uint32_t number) {
    ValueInfo inner;
    each_message(type, number, [&](const Reader& field) { inner = parse_type(field, depth + 1); });
    return inner;
  };
  each_message(message, 1, [&](const Reader& tensor) {
    info = {.form = Tensor, .element_type = code_in(tensor)};
    info.type = fmt::format("tensor({})", element_type_name(info.element_type));
    each_message(tensor, 2, [&](const Reader& shape) { info.shape = parse_shape(shape); });
  });
  each_message(message, 4, [&](const Reader& sequence) {
    info = contents(sequence, 1);
    info.form = info.form == Tensor ? Sequence : info.form == Map ? Maps : Other;
    info.type = fmt::format("seq({})", info.type);
  });
  each_message(message, 5, [&](const Reader& entries) {
    info = contents(entries, 2);
    info.form = info.form == Tensor ? Map : Other;
    info.key_type = code_in(entries);
    info.type = fmt::format("map({},{})", element_type_name(info.key_type), info.type);
  });
  each_message(message, 9, [&](const Reader& optional) {
    info = {.type = fmt::format("optional({})", contents(optional, 1).type)};
  });
  if (info.form != Tensor) info.shape.reset();
  return info;
}

ValueInfo parse_value_info(const Reader& message) {
  ValueInfo info;
  each_message(message, 2, [&](const Reader& type) { info = parse_type(type, 0); });
  info.name = last_string(message, 1);
  return info;
}

GraphProto parse_graph(Reader message, int depth);

template <class T>
T& holding(Attribute::Value& value) {
  return std::holds_alternative<T>(value) ? std::get<T>(value) : value.emplace<T>();
}

/// What an attribute of this declared type holds when its value is left out.
Attribute::Value empty_value(int64_t type) {
  switch (type) {
    case 1: return 0.0F;
    case 2: return int64_t{0};
    case 3: return std::string();
    case 6: return std::vector<float>();
    case 7: return std::vector<int64_t>();
    case 8: return std::vector<std::string>();
    default: return {};
  }
}

Attribute parse_attribute(Reader message, int depth) {
  Attribute attribute{empty_value(last_integer(message, 20).value_or(0)), last_string(message, 21)};
  Attribute::Value& value = attribute.value;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case float_field(2): value = message.get_float(); break;
      case varint_field(3): value = message.get_int64(); break;
      case bytes_field(4): value = message.get_string(); break;
      case bytes_field(5): value = parse_tensor(get_bytes(message)); break;
      case bytes_field(22): value = parse_sparse_tensor(get_bytes(message)); break;
      case bytes_field(6):
        value = std::make_shared<const GraphProto>(parse_graph(message.get_message(), depth + 1));
        break;
      case float_field(7):
      case bytes_field(7): append_values(message, holding<std::vector<float>>(value)); break;
      case varint_field(8):
      case bytes_field(8): append_values(message, holding<std::vector<int64_t>>(value)); break;
      case bytes_field(9):
        holding<std::vector<std::string>>(value).push_back(message.get_string());
        break;
      default: message.skip();
    }
  }
  return attribute;
}

NodeProto parse_node(Reader message, int depth) {
  NodeProto node;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): node.inputs.push_back(message.get_string()); break;
      case bytes_field(2): node.outputs.push_back(message.get_string()); break;
      case bytes_field(3): node.name = message.get_string(); break;
      case bytes_field(4): node.op_type = message.get_string(); break;
      case bytes_field(5): {
        const Reader attribute = message.get_message();
        const std::string name = last_string(attribute, 1);
        if (!node.attributes.emplace(name, parse_attribute(attribute, depth)).second)
          fail("a node has the attribute '{}' twice", name);
        break;
      }
      case bytes_field(8): node.overload = message.get_string(); break;
      case bytes_field(7): node.domain = domain_name(message.get_string()); break;
      default: message.skip();
    }
  }
  return node;
}

GraphProto parse_graph(Reader message, int depth) {
  if (depth > kMaxNesting) fail("its graphs are nested more than {} deep", kMaxNesting);
  GraphProto graph;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes_field(1): graph.nodes.push_back(parse_node(message.get_message(), depth)); break;
      case bytes_field(5): graph.initializers.push_back(parse_tensor(get_bytes(message))); break;
      case bytes_field(11): graph.inputs.push_back(parse_value_info(message.get_message())); break;
      case bytes_field(12): graph.outputs.push_back(parse_value_info(message.get_message())); break;
      case bytes_field(13):
        graph.value_infos.push_back(parse_value_info(message.get_message()));
        break;
      case bytes_field(15):
        graph.initializers.push_back(parse_sparse_tensor(get_bytes(message)));
        break;
      default: message.skip();
    }
  }
  sort_nodes(graph);
  return graph;
}

/// A function's operator sets must agree with the model's, so they only add domains.
void add_function(ModelProto& model, const Reader& message) {
  const std::string domain = domain_name(last_string(message, 10));
  FunctionProto& function =
      model.functions[{domain, last_string(message, 1), last_string(message, 13)}];
  for (Reader field = message; field.next();) {
    switch (field.tag_and_type()) {
      case bytes_field(4): function.body.inputs.push_back({field.get_string()}); break;
      case bytes_field(5): function.body.outputs.push_back({field.get_string()}); break;
      case bytes_field(7): function.body.nodes.push_back(parse_node(field.get_message(), 0)); break;
      default: field.skip();
    }
  }
  sort_nodes(function.body);
  each_message(message, 9, [&](const Reader& opset) {
    model.opsets.emplace(domain_name(last_string(opset, 1)), last_integer(opset, 2).value_or(0));
  });
  each_message(message, 11, [&](const Reader& attribute) {
    function.defaults[last_string(attribute, 1)] = parse_attribute(attribute, 0);
  });
  model.opsets.emplace(domain, 1);
}

Metadata parse_metadata(const Reader& message) {
  Metadata about{last_string(message, 2), last_string(message, 4), last_string(message, 6)};
  about.version = last_integer(message, 5);
  each_message(message, 7, [&](const Reader& graph) {
    about.graph_name = last_string(graph, 2);
    about.graph_description = last_string(graph, 10);
  });
  each_message(message, 14, [&](const Reader& entry) {
    about.entries[last_string(entry, 1)] = last_string(entry, 2);
  });
  return about;
}

/// The attributes that hold data have "string" in their names, unlike those that choose a mode.
Vocabulary collect_strings(const ModelProto& model) {
  std::vector<std::string_view> words = {kDefaultString};
  const auto add = [&](const auto& more) { words.insert(words.end(), more.begin(), more.end()); };
  walk_model(
      model,
      [&](const TensorProto& tensor) {
        if (const auto strings = strings_in(tensor)) add(*strings);
      },
      [&](const std::string& name, const Attribute& attribute) {
        if (name.find("string") == std::string::npos) return;
        if (const auto* one = std::get_if<std::string>(&attribute.value)) words.emplace_back(*one);
        if (const auto* many = std::get_if<std::vector<std::string>>(&attribute.value)) add(*many);
      });
  return Vocabulary(std::move(words));
}

ModelProto parse(Files files, const std::string& what) {
  ModelProto model{std::move(files)};
  const std::string_view view = model.files.model.view;
  const auto reject = [&](std::string_view cause) {
    fail("{} is not a valid ONNX model: {}", what, cause);
  };
  if (const std::string_view hint = foreign_format(view); !hint.empty()) reject(hint);
  const Reader message(view.data(), view.size());
  bool has_graph = false;
  try {
    each_message(message, 7, [&](const Reader& graph) {
      model.graph = parse_graph(graph, 0);
      has_graph = true;
    });
    each_message(message, 8, [&](const Reader& opset) {
      model.opsets[domain_name(last_string(opset, 1))] = last_integer(opset, 2).value_or(0);
    });
    each_message(message, 25, [&](const Reader& function) { add_function(model, function); });
    model.metadata = parse_metadata(message);
    model.vocabulary = collect_strings(model);
  } catch (const protozero::end_of_buffer_exception&) {
    reject("it ends in the middle of a field, so it is truncated or in another format");
  } catch (const protozero::exception&) {
    reject("it is damaged or in another format");
  } catch (const Error& error) {
    reject(error.what());
  }
  if (!has_graph) reject("it has no graph, so it is truncated or in another format");
  if (model.opsets.empty()) reject("it names no operator set, so it may be truncated");
  return model;
}

}  // namespace

std::string domain_name(const std::string& written) { return written == "ai.onnx" ? "" : written; }

void walk_model(const ModelProto& model, const std::function<void(const TensorProto&)>& on_tensor,
                const std::function<void(const std::string&, const Attribute&)>& on_attribute) {
  std::vector graphs = {&model.graph};
  const auto visit = [&](const std::map<std::string, Attribute>& attributes) {
    for (const auto& [name, attribute] : attributes) {
      if (on_attribute) on_attribute(name, attribute);
      if (const auto* tensor = std::get_if<TensorProto>(&attribute.value)) on_tensor(*tensor);
      if (const auto* body = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.value))
        graphs.push_back(body->get());
    }
  };
  for (const auto& [name, function] : model.functions) {
    graphs.push_back(&function.body);
    visit(function.defaults);
  }
  while (!graphs.empty()) {
    const GraphProto& graph = *graphs.back();
    graphs.pop_back();
    std::ranges::for_each(graph.initializers, on_tensor);
    for (const NodeProto& node : graph.nodes) visit(node.attributes);
  }
}

ModelProto read_model(const std::string& path) {
  ModelProto model =
      parse({map_file(path), {}, std::filesystem::path(path).stem()}, "'" + path + "'");
  map_external_data(model, path);
  return model;
}

ModelProto parse_model(Files files) { return parse(std::move(files), "the data"); }

}  // namespace tw::onnx

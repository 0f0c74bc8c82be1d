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

constexpr int kMaxGraphNesting = 64;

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

ValueInfo parse_value_info(const Reader& message) {
  ValueInfo info{last_string(message, 1)};
  const auto add_extent = [&](const Reader& extent) {
    const std::optional<int64_t> value = last_integer(extent, 1);
    if (value >= 0) {
      info.shape->emplace_back(*value);
    } else {
      info.shape->emplace_back(last_string(extent, 2));
    }
  };
  each_message(message, 2, [&](const Reader& type) {
    each_message(type, 1, [&](const Reader& tensor) {
      info.element_type = static_cast<int32_t>(last_integer(tensor, 1).value_or(0));
      each_message(tensor, 2, [&](const Reader& shape) {
        info.shape.emplace();
        each_message(shape, 1, add_extent);
      });
    });
  });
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
  if (depth > kMaxGraphNesting) fail("its graphs are nested more than {} deep", kMaxGraphNesting);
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

ModelProto read_model(const std::string& path) {
  ModelProto model =
      parse({map_file(path), {}, std::filesystem::path(path).stem()}, "'" + path + "'");
  map_external_data(model, path);
  return model;
}

ModelProto parse_model(Files files) { return parse(std::move(files), "the data"); }

}  // namespace tw::onnx

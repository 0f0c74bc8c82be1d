#pragma once

// The parts of an ONNX file that we use. Text and tensor data point into the file's bytes.

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "import/onnx/vocabulary.h"
#include "support/files.h"
#include "support/tensor.h"

namespace tw::onnx {

/// Decoded only when used, so that an unused tensor of a foreign type does no harm.
struct TensorProto {
  std::string name;
  std::string_view encoded;
  /// If not empty, the SparseTensorProto whose values `encoded` is.
  std::string_view sparse;
};

/// An extent is a number, a name, or an empty name.
using DeclaredShape = std::vector<std::variant<int64_t, std::string>>;

/// The code of the element type.
inline constexpr int32_t kStringType = 8;

struct ValueInfo {
  /// Maps is a sequence of maps.
  enum class Form : std::uint8_t { Other, Tensor, Sequence, Map, Maps };

  std::string name;
  Form form = Form::Other;
  /// Of a tensor, of a sequence's tensors, or of a map's values. Zero if the file omits it.
  int32_t element_type = 0;
  int32_t key_type = 0;
  /// Of a tensor. Absent if even the rank is unknown.
  std::optional<DeclaredShape> shape;
  /// As ONNX spells it, such as "seq(map(int64,tensor(float)))".
  std::string type;

  bool has_strings() const { return element_type == kStringType || key_type == kStringType; }
  bool is_container() const { return form > Form::Tensor; }
};

struct GraphProto;

struct Attribute {
  using Value = std::variant<std::monostate, int64_t, float, std::string, TensorProto,
                             std::shared_ptr<const GraphProto>, std::vector<int64_t>,
                             std::vector<float>, std::vector<std::string>>;
  Value value;
  /// In a function, the attribute of the call that gives the value.
  std::string reference;
};

struct NodeProto {
  std::string name;
  std::string op_type;
  /// Empty for the default domain.
  std::string domain;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  /// Chooses between local functions of one name.
  std::string overload;
};

struct GraphProto {
  /// Each comes after those whose outputs it reads, whatever order the file has.
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// What the file says about other values. Only reports use it.
  std::vector<ValueInfo> value_infos;
};

struct FunctionProto {
  GraphProto body;
  std::map<std::string, Attribute> defaults;
};

/// A model as it is stored.
struct Files {
  Bytes model;
  /// External data, by the location that the model gives.
  std::map<std::string, Bytes> external;
  /// The model's file name, without its ending.
  std::string name;
  /// In place of the main graph's initializers of these names.
  std::map<std::string, Tensor> initializers;
};

/// What a file says about itself.
struct Metadata {
  std::string producer;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
  std::map<std::string, std::string> entries;
};

struct ModelProto {
  Files files;
  Metadata metadata;
  /// All the strings in its tensors and tables. See vocabulary.h.
  Vocabulary vocabulary;
  /// Why a location of external data could not be opened. It is an error only if it is needed.
  std::map<std::string, std::string> missing_files;
  /// The version of each domain.
  std::map<std::string, int64_t> opsets;
  GraphProto graph;
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, FunctionProto> functions;
};

/// The default domain has two spellings, and is kept as the empty one.
std::string domain_name(const std::string& written);

/// Maps the file and its external data.
ModelProto read_model(const std::string& path);
ModelProto parse_model(Files files);

/// Visits the tensors and the attributes of the graph, of its subgraphs and of the functions.
void walk_model(const ModelProto& model, const std::function<void(const TensorProto&)>& on_tensor,
                const std::function<void(const std::string&, const Attribute&)>& on_attribute = {});

/// The elements, if it is a tensor of strings.
std::optional<std::vector<std::string_view>> strings_in(const TensorProto& proto);
/// The file that holds the tensor's data, unless the model itself does.
std::optional<std::string> external_location(const TensorProto& proto);

/// Fails on a type that we do not have.
DType element_type(int64_t code);
/// The same, with the type of their codes for strings.
inline DType coded_type(int64_t code) { return code == kStringType ? kInt64 : element_type(code); }
/// ONNX's name, such as "double".
std::string element_type_name(int64_t code);
/// The result keeps alive whatever it points into. Strings become their codes.
Tensor decode_tensor(const TensorProto& proto, const ModelProto& model);

}  // namespace tw::onnx

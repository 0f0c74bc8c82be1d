#pragma once

// The parts of an ONNX file that we use. Text and tensor data point into the file's bytes.

#include <array>
#include <map>
#include <optional>
#include <variant>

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

struct ValueInfo {
  std::string name;
  /// Zero unless the value is a tensor.
  int32_t element_type = 0;
  /// Absent if even the rank is unknown.
  std::optional<DeclaredShape> shape;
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
};

struct ModelProto {
  Files files;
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

/// The file that holds the tensor's data, unless the model itself does.
std::optional<std::string> external_location(const TensorProto& proto);

/// Fails on a type that we do not have.
DType element_type(int64_t code);
/// The result keeps alive whatever it points into.
Tensor decode_tensor(const TensorProto& proto, const ModelProto& model);

}  // namespace tw::onnx

#pragma once

#include <atomic>

#include "engine/source.h"
#include "import/onnx/importer.h"

namespace tw {

/// An ONNX model. Mapped files take no memory, and outlive their names.
class OnnxSource : public Source {
 public:
  explicit OnnxSource(const std::string& path);
  /// The bytes need an owner. External data that is not among them is in `folder`, if there is one.
  explicit OnnxSource(onnx::Files files, const std::string& folder = "");

  /// Fails if a file has been written to since it was opened.
  const onnx::Files& files() const { return proto().files; }
  void release_pages() const;
  // As the file declares them.
  std::vector<onnx::ValueInfo> inputs() const { return onnx::required_inputs(proto_); }
  std::vector<onnx::ValueInfo> optional_inputs() const {
    return onnx::inputs_with_defaults(proto_);
  }
  const std::vector<onnx::ValueInfo>& outputs() const { return proto_.graph.outputs; }
  const onnx::Metadata& metadata() const { return proto_.metadata; }
  const onnx::Vocabulary& vocabulary() const { return proto_.vocabulary; }
  /// The files of external data that the model at `path` names, whether or not they are there.
  static std::set<std::string> external_files(const std::string& path);
  /// The built-in operators.
  static std::vector<std::string> operator_names();

  SourceKind kind() const override { return SourceKind::Model; }
  std::string name() const override { return proto_.files.name; }
  Report check(const Options& options) const override;
  Graph graph(const Options& options) const override;
  std::optional<Digest> digest(const Options& options) const override;
  void require_numbers() const override;
  /// Some calls of this model compile a variant first: see variants.h.
  std::shared_ptr<const Model> load(const Options& options) const override;

 private:
  const onnx::ModelProto& proto() const;
  std::shared_ptr<const Model> load_variant(const Options& options,
                                            const onnx::Specialization& special) const;

  onnx::ModelProto proto_;
  /// Of the files as they were at first.
  Digest digest_;
  /// The first use comes straight after opening, and is spared a second pass over the files.
  mutable std::atomic<bool> is_unused_ = true;
};

}  // namespace tw

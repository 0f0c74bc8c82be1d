#pragma once

// Between the public types and the compiler's own.

#include "engine/engine.h"
#include "schedule/schedule.h"
#include "tilewright/kernels.h"

namespace tilewright {

struct detail::Access {
  static void fill(Handle& face, std::shared_ptr<void> content) {
    face.content_ = std::move(content);
  }

  template <class Public>
  static Public wrap(std::shared_ptr<void> content) {
    Public face;
    fill(face, std::move(content));
    return face;
  }

  template <class Private>
  static Private& unwrap(const Handle& face) {
    if (!face.content_) tw::fail("the object is empty");
    return *static_cast<Private*>(face.content_.get());
  }
};
using detail::Access;

/// Runs `work` in the default floating-point mode, and turns the compiler's errors into public
/// ones.
template <class Work>
auto guarded(const Work& work) {
  const tw::DefaultFloatMode mode;
  try {
    return work();
  } catch (const tw::ScheduleError& error) {
    throw ScheduleError(error.what());
  } catch (const tw::Error& error) {
    throw Error(error.what());
  } catch (const std::exception&) {
    throw InternalError(tw::describe_bug());
  }
}

inline tw::Tensor to_tensor(const Array& array) {
  const std::optional<tw::DType> type = tw::parse_dtype(array.dtype);
  if (!type) tw::fail("unknown element type '{}'", array.dtype);
  if (tw::checked_byte_size(*type, array.shape) == 0) return tw::Tensor::zeros(*type, array.shape);
  if (array.data == nullptr)
    tw::fail("an array of shape {} has no data", tw::format_dims(array.shape));
  return {*type, array.shape, array.data, array.owner};
}

inline Array to_array(const tw::Tensor& tensor) {
  return {tensor.type().name(), tensor.dims(), tensor.data(),
          std::make_shared<const tw::Tensor>(tensor)};
}

inline std::vector<tw::NamedTensor> to_tensors(const std::vector<NamedArray>& arrays) {
  return tw::map(arrays, [](const NamedArray& each) {
    return tw::NamedTensor{each.name, to_tensor(each.array)};
  });
}

inline const tw::Function& function_of(const PrimFunc& func) {
  return Access::unwrap<tw::Function>(func);
}

/// A Model and a Kernel each hold one.
inline const tw::Compiled& compiled_in(const detail::Handle& face) {
  return Access::unwrap<tw::Compiled>(face);
}

template <class Public>
Public compile_as(const tw::SourcePtr& source, tw::Options options, double tuning_seconds = 0) {
  if (tuning_seconds != 0) options.tuned = tw::tune(*source, options, {}, tuning_seconds).tuned;
  return Access::wrap<Public>(std::make_shared<tw::Compiled>(tw::compile(source, options)));
}

inline tw::SourcePtr open_bytes(std::span<const std::byte> bytes) {
  const std::string_view view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return std::make_shared<tw::OnnxSource>(tw::onnx::Files{tw::Bytes::copy_of(view)});
}

inline tw::Options to_options(const Options& options) {
  tw::Options own{options.target, options.threads, options.shapes, options.winograd};
  for (const auto& [name, func] : options.ops) own.ops.emplace(name, function_of(func));
  return own;
}

}  // namespace tilewright

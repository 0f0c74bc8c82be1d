// Each structure is a list of its fields, in order. Variables and tensors are told by their ids.

#include "program/program_json.h"

#include <nlohmann/json.hpp>

#include "support/algorithm.h"

namespace tw {
namespace {

using Record = nlohmann::json;

/// Gives each type that a program holds its fields, for writing and for reading alike.
template <class T>
auto fields_of(T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, Interface>) {
    return std::tie(value.inputs, value.outputs, value.calls, value.warnings, value.in_place);
  } else if constexpr (std::is_same_v<Plain, CallInfo>) {
    return std::tie(value.kernel, value.origins, value.flops, value.stages);
  } else if constexpr (std::is_same_v<Plain, DeviceProgram>) {
    return std::tie(value.source, value.kernels, value.is_intricate, value.plan.steps);
  } else if constexpr (std::is_same_v<Plain, DeviceKernel>) {
    return std::tie(value.name, value.threads, value.bindings, value.scalars);
  } else if constexpr (std::is_same_v<Plain, DeviceKernel::Binding>) {
    return std::tie(value.type, value.is_written);
  } else if constexpr (std::is_same_v<Plain, DType>) {
    return std::tie(value.kind, value.bits, value.lanes);
  } else if constexpr (std::is_same_v<Plain, Step>) {
    return std::tie(value.form);
  } else if constexpr (std::is_same_v<Plain, ReadExtent>) {
    return std::tie(value.var, value.input, value.axis);
  } else if constexpr (std::is_same_v<Plain, ComputeSize>) {
    return std::tie(value.var, value.value);
  } else if constexpr (std::is_same_v<Plain, Check>) {
    return std::tie(value.condition, value.message, value.values, value.guess);
  } else if constexpr (std::is_same_v<Plain, Guess>) {
    return std::tie(value.place, value.holds);
  } else if constexpr (std::is_same_v<Plain, Reserve>) {
    return std::tie(value.region, value.bytes, value.turn);
  } else if constexpr (std::is_same_v<Plain, Place>) {
    return std::tie(value.buffer, value.home, value.index, value.offset);
  } else if constexpr (std::is_same_v<Plain, Call>) {
    return std::tie(value.kernel, value.buffers, value.scalars, value.tag, value.edit);
  } else if constexpr (std::is_same_v<Plain, Edit>) {
    return std::tie(value.original, value.result, value.is_in_place);
  } else if constexpr (std::is_same_v<Plain, ControlStep>) {
    return std::tie(value.flow, value.bodies);
  } else if constexpr (std::is_same_v<Plain, Flow>) {
    return std::tie(value.is_loop, value.condition, value.sizes, value.tensors);
  } else {
    return std::tie(value.name, value.first, value.second);
  }
}

template <class T>
concept IsPlainValue =
    std::is_scalar_v<T> || std::is_same_v<T, std::string> ||
    std::is_same_v<T, std::array<int64_t, 3>> || std::is_same_v<T, decltype(Interface::in_place)>;

template <class T, template <class...> class Kind>
inline constexpr bool kIsA = false;
template <template <class...> class Kind, class... Parts>
inline constexpr bool kIsA<Kind<Parts...>, Kind> = true;

class RecordWriter {
 public:
  template <class T>
  Record write(const T& value) {
    const auto each = [&](const auto& part) { return write(part); };
    if constexpr (IsPlainValue<T>) {
      return value;
    } else if constexpr (std::is_base_of_v<Expr, T>) {
      return value ? expression(value) : Record();
    } else if constexpr (std::is_same_v<T, Buffer>) {
      return value ? tensor(value) : Record();
    } else if constexpr (kIsA<T, std::vector>) {
      return map(value, each);
    } else if constexpr (kIsA<T, std::optional>) {
      return value ? write(*value) : Record();
    } else if constexpr (kIsA<T, std::variant>) {
      return Record::array({value.index(), std::visit(each, value)});
    } else {
      return std::apply([&](const auto&... parts) { return Record::array({write(parts)...}); },
                        fields_of(value));
    }
  }

 private:
  Record expression(const Expr& e) {
    return {e.op(),  write(e.type()), e->payload,      e->name,
            e->role, write(e->args),  write(e->buffer)};
  }

  Record tensor(const Buffer& value) {
    return {value->id, value->name, write(value->type), write(value->shape)};
  }
};

class RecordReader {
 public:
  template <class T>
  T read(const Record& record) {
    if constexpr (IsPlainValue<T>) {
      return record.get<T>();
    } else if constexpr (std::is_base_of_v<Expr, T>) {
      return record.is_null() ? T() : T(expression(record));
    } else if constexpr (std::is_same_v<T, Buffer>) {
      return record.is_null() ? Buffer() : tensor(record);
    } else if constexpr (kIsA<T, std::vector>) {
      return map(record, [&](const Record& item) { return read<typename T::value_type>(item); });
    } else if constexpr (kIsA<T, std::optional>) {
      return record.is_null() ? T() : T(read<typename T::value_type>(record));
    } else if constexpr (kIsA<T, std::variant>) {
      return alternative<T>(record);
    } else {
      T value{};
      size_t at = 0;
      std::apply(
          [&]<class... Parts>(Parts&... parts) { ((parts = read<Parts>(record.at(at++))), ...); },
          fields_of(value));
      return value;
    }
  }

 private:
  template <class Variant, size_t kIndex = 0>
  Variant alternative(const Record& record) {
    if constexpr (kIndex + 1 < std::variant_size_v<Variant>) {
      if (record.at(0) != kIndex) return alternative<Variant, kIndex + 1>(record);
    }
    return read<std::variant_alternative_t<kIndex, Variant>>(record.at(1));
  }

  Expr expression(const Record& record) {
    const Op op = record.at(0);
    const auto type = read<DType>(record.at(1));
    const uint64_t payload = record.at(2);
    const auto args = read<Exprs>(record.at(5));
    switch (op) {
      case Op::Const: return make_const(Scalar{type, payload});
      case Op::Var: return vars_.try_emplace(payload, variable(record, type)).first->second;
      case Op::Load: return tensor(record.at(6))[args];
      case Op::Cast: return cast(type, args.at(0));
      case Op::Reinterpret: return reinterpret(type, args.at(0));
      case Op::Select: return select(args.at(0), args.at(1), args.at(2));
      default: return make_op(op, args);
    }
  }

  static Var variable(const Record& record, DType type) {
    const VarRole role = record.at(4);
    if (role == VarRole::Value) return make_value_var(record.at(3), type);
    return role == VarRole::Size ? make_size_var(record.at(3)) : make_index_var(record.at(3));
  }

  Buffer tensor(const Record& record) {
    const int64_t id = record.at(0);
    if (!tensors_.contains(id))
      tensors_.emplace(id,
                       Buffer(record.at(1), read<DType>(record.at(2)), read<Exprs>(record.at(3))));
    return tensors_.at(id);
  }

  std::map<uint64_t, Var> vars_;
  std::map<int64_t, Buffer> tensors_;
};

}  // namespace

nlohmann::json encode_program(const Program& program) {
  RecordWriter writer;
  return Record::array({writer.write(program.interface), writer.write(program.objects),
                        writer.write(program.device)});
}

Program decode_program(const nlohmann::json& json, const Tensor& weights) {
  RecordReader reader;
  return {reader.read<Interface>(json.at(0)), reader.read<std::vector<std::string>>(json.at(1)),
          weights, reader.read<std::optional<DeviceProgram>>(json.at(2))};
}

}  // namespace tw

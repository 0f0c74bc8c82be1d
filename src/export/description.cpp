#include "export/description.h"

#include "execute/model.h"
#include "runtime/library/description.h"
#include "support/error.h"

namespace tw {
namespace {

static_assert(type_code(kBool) == TW_BOOL && type_code(kInt16) == TW_INT16 &&
              type_code(kUInt8) == TW_UINT8 && type_code(kFloat64) == TW_FLOAT64 &&
              type_code(kFloat8E5M2FNUZ) == TW_FLOAT8_E5M2FNUZ);

/// A constant of LLVM IR.
struct Constant {
  std::string type;
  std::string value;

  std::string typed() const { return type + " " + value; }
};

Constant word(int64_t value) { return {"i64", std::to_string(value)}; }
Constant half_word(int64_t value) { return {"i32", std::to_string(value)}; }
Constant null() { return {"ptr", "null"}; }

Constant record(const std::vector<Constant>& fields) {
  return {"{" + join(map(fields, std::mem_fn(&Constant::type))) + "}",
          "{" + join(map(fields, std::mem_fn(&Constant::typed))) + "}"};
}

class DescriptionWriter {
 public:
  std::string write(const Description& all) && {
    const auto variant = [&](const Description::Variant& each) {
      code_ += fmt::format("declare i32 @\"{}\"(ptr, ptr, ptr)\n", each.entry_symbol);
      return record({text(each.target),
                     {"ptr", fmt::format("@\"{}\"", each.entry_symbol)},
                     word(each.weights_offset)});
    };
    const Constant whole = record(
        {word(TW_EXPORT_FORMAT), text(all.name), word(std::ssize(all.inputs)),
         values(all.inputs, all.signature), word(std::ssize(all.outputs)), values(all.outputs, {}),
         text(all.id), word(all.weights_file_bytes), word(std::ssize(all.variants)),
         list(map(all.variants, variant)), word(all.tables_offset)});
    return code_ + fmt::format("@tw_description = constant {}\n", whole.typed());
  }

 private:
  Constant address_of(const Constant& constant) {
    const std::string name = fmt::format("@part.{}", count_++);
    code_ += fmt::format("{} = private constant {}\n", name, constant.typed());
    return {"ptr", name};
  }

  /// Items of one type lie in a record as they do in an array.
  Constant list(const std::vector<Constant>& items) { return address_of(record(items)); }

  Constant text(std::string_view letters) {
    std::string escaped;
    for (const char letter : letters)
      escaped += fmt::format("\\{:02x}", static_cast<unsigned char>(letter));
    return address_of({fmt::format("[{} x i8]", letters.size() + 1), "c\"" + escaped + "\\00\""});
  }

  Constant values(const std::vector<Buffer>& buffers, const std::vector<Parameter>& signature) {
    const auto dim = [](const Expr& extent) { return word(extent.as_int().value_or(-1)); };
    const auto dim_name = [&](const Expr& extent) {
      return extent.as_int() ? null() : text(extent_name(extent));
    };
    std::vector<Constant> items;
    for (const Buffer& buffer : buffers) {
      const bool is_written = !signature.empty() && signature[items.size()].is_output;
      items.push_back(record({text(buffer->name), half_word(type_code(buffer->type)),
                              half_word(std::ssize(buffer->shape)), list(map(buffer->shape, dim)),
                              list(map(buffer->shape, dim_name)), word(is_written ? 1 : 0)}));
    }
    return list(items);
  }

  std::string code_;
  int count_ = 0;
};

}  // namespace

Description describe(const std::string& name, const Graph& graph,
                     std::vector<Parameter> signature) {
  for (const Buffer& value : concat(graph.inputs, graph.outputs)) {
    if (value.rank() > TW_MAX_RANK) {
      fail("'{}' has {} dimensions, and an export's arrays have at most {}", value->name,
           value.rank(), TW_MAX_RANK);
    }
    if (value->name.find('\0') != std::string::npos)
      fail("the name '{}' goes on after a zero byte, which C cannot hold", value->name.c_str());
  }
  return {name, graph.inputs, graph.outputs, std::move(signature)};
}

std::string to_llvm(const Description& description) {
  return DescriptionWriter().write(description);
}

}  // namespace tw

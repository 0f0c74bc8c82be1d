#include "script/aliases.h"

#include <map>

namespace tw::script {
namespace {

using Table = std::map<std::string_view, std::string_view>;

std::string_view resolve(std::string_view name) {
  static const Table aliases = {
      {"function", "prim_func"},
      {"Tensor", "Buffer"},
      {"match_tensor", "match_buffer"},
      {"buffer_decl", "decl_buffer"},
      {"decl_tensor", "decl_buffer"},
      {"alloc_tensor", "alloc_buffer"},
      {"sblock_alloc_buffer", "alloc_buffer"},
      {"sblock_alloc_tensor", "alloc_buffer"},
      {"sblock", "block"},
      {"sblock_attr", "block_attr"},
      {"axis.S", "axis.spatial"},
      {"axis.R", "axis.reduce"},
      // The IR has two kinds of axis. What carries over between iterations shows in the accesses.
      {"axis.scan", "axis.spatial"},
      {"axis.opaque", "axis.spatial"},
      {"scan_axis", "range"},
      {"opaque_axis", "range"},
      {"serial", "range"},
      {"Range", "range"},
      {"Bind", "bind"},
      {"Let", "let"},
      {"boolean", "bool"},
      {"Select", "if_then_else"},
      {"Add", "add"},
      {"Sub", "sub"},
      {"subtract", "sub"},
      {"Mul", "mul"},
      {"multiply", "mul"},
      {"Div", "div"},
      {"Mod", "truncmod"},
      {"FloorDiv", "floordiv"},
      {"FloorMod", "floormod"},
      {"indexdiv", "floordiv"},
      {"indexmod", "floormod"},
      {"Min", "min"},
      {"Max", "max"},
      {"And", "all"},
      {"Or", "any"},
      {"fabs", "abs"},
      {"nearbyint", "round"},
      {"power", "pow"},
      {"IntImm", "Cast"},
      {"FloatImm", "Cast"},
      {"const", "cast"},
  };
  const auto found = aliases.find(name);
  return found == aliases.end() ? name : found->second;
}

}  // namespace

std::optional<std::string> canonical_name(std::string_view dotted, std::string_view own_prefix) {
  static const Table python = {{"range", "range"},
                               {"min", "min"},
                               {"max", "max"},
                               {"abs", "abs"},
                               {"len", "len"},
                               {"float", "float"},
                               {"int", "int32"},
                               {"round", "whole"},
                               {"reversed", "reversed"},
                               {"bool", "bool"},
                               {"TypeVar", "TypeVar"},
                               {"typing.TypeVar", "TypeVar"},
                               {"tvm.script.tir", "prim_func"}};
  if (const auto found = python.find(dotted); found != python.end()) {
    return std::string(found->second);
  }
  for (const std::string_view prefix : std::initializer_list<std::string_view>{
           own_prefix, "T", "Ts", "Tx", "tir", "tirx", "ty", "tvm.script.tir", "tvm.script.tirx",
           "tvm.script.s_tir", "tvm.script.ty", "tvm.tir", "tvm.tirx", "tilewright.script",
           "math"}) {
    if (dotted.starts_with(prefix) && dotted.substr(prefix.size()).starts_with('.')) {
      return std::string(resolve(dotted.substr(prefix.size() + 1)));
    }
  }
  return std::nullopt;
}

}  // namespace tw::script

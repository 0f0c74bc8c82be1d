#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "tilewright/tilewright.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// y = Relu(x), for float[n] x, in ONNX's wire format.
Model relu(const Options& options = {}) {
  using Writer = protozero::pbf_writer;
  std::string bytes;
  {
    Writer model(bytes);
    Writer(model, 8).add_int64(2, 17);
    Writer graph(model, 7);
    {
      Writer node(graph, 1);
      node.add_string(1, "x");
      node.add_string(2, "y");
      node.add_string(4, "Relu");
    }
    Writer(graph, 12).add_string(1, "y");
    Writer input(graph, 11);
    input.add_string(1, "x");
    Writer type(input, 2);
    Writer tensor(type, 1);
    tensor.add_int32(1, 1);
    Writer shape(tensor, 2);
    Writer(shape, 1).add_string(2, "n");
  }
  return compile(std::as_bytes(std::span(bytes)), options);
}

TEST(Api, RunsAModel) {
  std::vector<float> x = {-1, 2, -3};
  const std::vector<NamedArray> outputs =
      relu({.threads = 2}).run({{"x", {"float32", {3}, x.data()}}});
  ASSERT_EQ(outputs.size(), 1);
  const auto& [name, y] = outputs[0];
  EXPECT_EQ(name, "y");
  EXPECT_EQ(y.dtype, "float32");
  ASSERT_EQ(y.shape, Shape{3});
  EXPECT_THAT(std::vector(static_cast<float*>(y.data), static_cast<float*>(y.data) + 3),
              ElementsAre(0, 2, 0));
}

TEST(Api, WritesIntoTheCallersArray) {
  std::vector<float> x = {4, -5};
  std::vector<float> y(2);
  relu().run({{"x", {"float32", {2}, x.data()}}}, {{"y", {"float32", {2}, y.data()}}});
  EXPECT_THAT(y, ElementsAre(4, 0));
}

TEST(Api, ThrowsItsOwnError) {
  std::vector<float> x(3);
  const auto wrong_size = [&] {
    relu({.shapes = {{"x", {2}}}}).run({{"x", {"float32", {3}, x.data()}}});
  };
  EXPECT_THAT(wrong_size, ThrowsMessage<Error>(HasSubstr("must have shape (2,)")));
  EXPECT_THAT([] { compile("no such file.onnx"); },
              ThrowsMessage<Error>(HasSubstr("no such file.onnx")));
}

}  // namespace
}  // namespace tilewright

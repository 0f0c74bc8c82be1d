#include <gmock/gmock.h>

#include <protozero/pbf_writer.hpp>

#include "tilewright/tools.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

/// y = op(x), for float[n] x, in ONNX's wire format.
std::string one_node_model(const std::string& op) {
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
      node.add_string(4, op);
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
  return bytes;
}

Model relu(const Options& options = {}) {
  const std::string file = one_node_model("Relu");
  return compile(std::as_bytes(std::span(file)), options);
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

TEST(Api, ChecksAndBindsACustomOperator) {
  const std::string file = one_node_model("Twice");
  const auto bytes = std::as_bytes(std::span(file));
  EXPECT_THAT(check(bytes).blockers, ElementsAre(HasSubstr("Twice")));

  const Options options = {.ops = {{"Twice", parse(R"(
@T.prim_func
def twice(a: T.handle, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n,), "float32")
    B = T.match_buffer(b, (n,), "float32")
    for i in range(n):
        B[i] = A[i] * 2
)")}}};
  EXPECT_THAT(check({bytes, options}).blockers, IsEmpty());
  std::vector<float> x = {4, -5};
  std::vector<float> y(2);
  compile(bytes, options)
      .run({{"x", {"float32", {2}, x.data()}}}, {{"y", {"float32", {2}, y.data()}}});
  EXPECT_THAT(y, ElementsAre(8, -10));
}

TEST(Api, ShowsAndProfilesAModel) {
  const Model model = relu();
  EXPECT_THAT(check(model).inputs.at(0).shape, ElementsAre(std::string("n")));
  EXPECT_THAT(show(model), HasSubstr("Relu"));
  const Timing timing =
      bench(model, {.shapes = {{"x", {100}}}, .seconds = 0, .profile = true}).at("run");
  EXPECT_THAT(timing.kernels.at(0).nodes, ElementsAre(HasSubstr("Relu")));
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

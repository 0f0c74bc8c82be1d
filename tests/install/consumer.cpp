#include <tilewright/kernels.h>

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should.
int main() {
  const tilewright::PrimFunc twice = tilewright::parse(R"(
@T.prim_func
def twice(A: T.Buffer((3,), "float32")):
    for i in range(3):
        A[i] = A[i] * 2
)");
  tilewright::compile(twice).export_to("twice");
  std::vector<float> values = {1, 2, 3};
  tilewright::load_kernel("twice")({tilewright::Array{"float32", {3}, values.data()}});
  return values == std::vector<float>{2, 4, 6} ? 0 : 1;
}

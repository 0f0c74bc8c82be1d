"""Register a kernel as a PyTorch custom operator, which also works under `torch.compile`."""

# PyTorch is optional, and without it its decorators have no types.
# mypy: allow-untyped-decorators

import torch

import tilewright as tw
from tilewright import script as T

EPSILON = 1e-6


@T.prim_func
def gated_rms_norm(x: T.handle, gate: T.handle, out: T.handle) -> None:
    rows, width = T.int64(), T.int64()
    X = T.match_buffer(x, (rows, width), "float32")
    Gate = T.match_buffer(gate, (rows, width), "float32")
    Out = T.match_buffer(out, (rows, width), "float32")
    Squares = T.alloc_buffer((rows,), "float32")
    for i, k in T.grid(rows, width):
        with T.block("Squares"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Squares[vi] = 0.0
            Squares[vi] += X[vi, vk] * X[vi, vk]
    for i, j in T.grid(rows, width):
        with T.block("Out"):
            vi, vj = T.axis.remap("SS", [i, j])
            Out[vi, vj] = (
                X[vi, vj] * T.rsqrt(Squares[vi] / width + EPSILON) * T.sigmoid(Gate[vi, vj])
            )


kernel = tw.compile(gated_rms_norm)


@torch.library.custom_op("tilewright::gated_rms_norm", mutates_args=(), device_types="cpu")
def operator(x: torch.Tensor, gate: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(x.shape)
    # Tensors cross by DLPack without a copy. DLPack does not carry gradients, hence `detach`.
    kernel(x.detach(), gate.detach(), out)
    return out


@operator.register_fake
def _(x: torch.Tensor, gate: torch.Tensor) -> torch.Tensor:
    return x.new_empty(x.shape)


def main() -> None:
    torch.manual_seed(0)
    compiled = torch.compile(lambda x, gate: operator(x, gate) + 1, backend="eager", fullgraph=True)
    for shape in [(8, 768), (3, 101)]:
        x, gate = torch.randn(shape), torch.randn(shape)
        want = torch.nn.functional.rms_norm(x, shape[1:], eps=EPSILON) * gate.sigmoid()
        torch.testing.assert_close(torch.ops.tilewright.gated_rms_norm(x, gate), want)
        torch.testing.assert_close(compiled(x, gate), want + 1)
        print(f"{shape}: agrees with PyTorch")


if __name__ == "__main__":
    main()

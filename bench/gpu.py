"""Target "cuda" against cuBLAS, cuDNN and PyTorch, in float32 with TF32 off.

Times are the sums of the kernels' times on the GPU, as PyTorch's profiler sees them. Copies to and
from the host count for neither side. Without a GPU, `--values-only --target opencl` checks the
cases against PyTorch on the CPU.
"""

import argparse
import io
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnx.parser
import torch
import torchvision
from numpy.typing import NDArray
from timing import take_turns

import tilewright as tw

AIM = 0.8
CALLS = 10
TOLERANCE = 1e-4
FRAME, HOP = 1280, 320
OVERLAP_ADD = """
@T.prim_func
def overlap_add(frames_h: T.handle, window: T.Buffer((1280,)), out_h: T.handle):
    n = T.int32()
    frames = T.match_buffer(frames_h, (n, 1280))
    out = T.match_buffer(out_h, (n * 320,))
    for i0, i1 in T.grid(n * 320, 4):
        with T.block("out"):
            i, back = T.axis.remap("SR", [i0, i1])
            with T.init():
                out[i] = 0.0
            at = i % 320 + back * 320
            frame = i // 320 - back
            out[i] += T.if_then_else(0 <= frame, frames[frame, at] * window[at], 0.0)
"""


@dataclass
class Case:
    name: str
    ours: Callable[[], NDArray[np.float32]]
    peer: Callable[[], torch.Tensor]
    peer_name: str
    # What must be read and written, if memory sets the speed.
    traffic: int = 0
    has_aim: bool = False


def gpu_seconds(work: Callable[[], object]) -> float:
    work()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(CALLS):
            work()
        torch.cuda.synchronize()
    microseconds = [
        event.time_range.elapsed_us()
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
        and not event.name.startswith(("Memcpy HtoD", "Memcpy DtoH"))
    ]
    if not microseconds:
        sys.exit("the profiler saw no kernel")
    return float(sum(microseconds)) / CALLS / 1e6


def runner(model: bytes, target: str, **inputs: torch.Tensor) -> Callable[[], NDArray[np.float32]]:
    feeds = {name: x.cpu().numpy() for name, x in inputs.items()}
    compiled = tw.compile(model, target=target, shapes={name: x.shape for name, x in feeds.items()})
    return lambda: next(iter(compiled.run(feeds).values()))


def one_node(graph: str, **weights: torch.Tensor) -> bytes:
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g ' + graph)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.cpu().numpy(), name))
    return bytes(model.SerializeToString())


def overlap_add(count: int, target: str, device: str) -> Case:
    frames, window = torch.randn(count, FRAME, device=device), torch.hann_window(FRAME).to(device)
    kernel, out = (
        tw.compile(tw.parse(OVERLAP_ADD), target=target),
        np.empty(count * HOP, np.float32),
    )
    arrays = frames.cpu().numpy(), window.cpu().numpy()

    def ours() -> NDArray[np.float32]:
        kernel(*arrays, out)
        return out

    def peer() -> torch.Tensor:
        size = (1, (count - 1) * HOP + FRAME)
        total = torch.nn.functional.fold((frames * window).T, size, (1, FRAME), stride=(1, HOP))
        return total.flatten()[: count * HOP]

    return Case(f"overlap-add {count}", ours, peer, "PyTorch", frames.nbytes + out.nbytes, True)


def cases(target: str, device: str, shrink: int) -> Iterator[Case]:
    normal = partial(torch.randn, device=device)
    for size in (1024 // shrink, 4096 // shrink):
        a, b = normal(size, size), normal(size, size)
        model = one_node("(float[m,k] a, float[k,n] b) => (float[m,n] c) { c = MatMul(a, b) }")
        ours = runner(model, target, a=a, b=b)
        yield Case(f"matmul {size}", ours, partial(torch.matmul, a, b), "cuBLAS", has_aim=True)

    x = normal(1024 // shrink, 1 << 16)
    graph = "(float[b,n] x) => (float[b,1] y) { a = Constant<value_ints=[1]>() y = ReduceL2(x, a) }"
    peer = partial(torch.linalg.vector_norm, x, dim=1, keepdim=True)
    yield Case("norm", runner(one_node(graph), target, x=x), peer, "PyTorch", x.nbytes, True)
    yield overlap_add(50_000 // shrink, target, device)

    x, w = normal(32 // shrink, 128, 28, 28), normal(128, 128, 3, 3)
    graph = "(float[n,c,h,v] x) => (float[n,c,h,v] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    peer = partial(torch.nn.functional.conv2d, x, w, padding=1)
    yield Case("convolution", runner(one_node(graph, w=w), target, x=x), peer, "cuDNN")

    network, x = torchvision.models.resnet18().eval(), normal(16 // shrink, 3, 224, 224)
    file = io.BytesIO()
    torch.onnx.export(network, (x.cpu(),), file, input_names=["x"], dynamo=False)
    ours = runner(file.getvalue(), target, x=x)
    yield Case("resnet18", ours, partial(network.to(device), x), "PyTorch")


def holds(case: Case, bandwidth: float | None) -> bool:
    want = case.peer().cpu().numpy()
    error = float(np.abs(case.ours() - want).max() / np.abs(want).max())
    row, is_fast = f"{case.name:18} error {error:.0e}", True
    if bandwidth is not None:
        turns = [partial(gpu_seconds, case.ours), partial(gpu_seconds, case.peer)]
        (seconds, _), (_, ratio) = take_turns(turns)
        row += f"  {seconds * 1e3:8.3f} ms  {ratio:.2f}x {case.peer_name}"
        if case.traffic:
            ratio = case.traffic / seconds / bandwidth
            row += f"  {ratio:.2f} of the bandwidth"
        is_fast = ratio >= AIM or not case.has_aim
    print(row + ("" if is_fast else f"  below the aim of {AIM}"), flush=True)
    return error <= TOLERANCE and is_fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--values-only", action="store_true", help="on small cases, with no times")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if args.values_only:
        verdicts = [holds(case, None) for case in cases(args.target, "cpu", 16)]
        return not all(verdicts)
    if args.target != "cuda" or not torch.cuda.is_available():
        sys.exit("times need target 'cuda', an NVIDIA GPU and a build of PyTorch for it")
    source = torch.randn(1 << 27, device="cuda")
    bandwidth = 2 * source.nbytes / gpu_seconds(partial(torch.empty_like(source).copy_, source))
    print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s")
    verdicts = [holds(case, bandwidth) for case in cases("cuda", "cuda", 1)]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())

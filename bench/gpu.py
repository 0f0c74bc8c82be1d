"""Target "cuda" against cuBLAS, cuDNN and PyTorch, in float32 with TF32 off.

Times are the sums of the kernels' times on the GPU, as PyTorch's profiler sees them. Copies to and
from the host count for neither side. Without a GPU, `--values-only --target opencl` checks the
cases against PyTorch on the CPU.
"""

import argparse
import importlib.util
import io
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnx.parser
import torch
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

    if importlib.util.find_spec("torchvision") is None:
        print("resnet18 is left out, since torchvision is not installed", file=sys.stderr)
        return
    import torchvision

    network, x = torchvision.models.resnet18().eval(), normal(16 // shrink, 3, 224, 224)
    file = io.BytesIO()
    torch.onnx.export(network, (x.cpu(),), file, input_names=["x"], dynamo=False)
    ours = runner(file.getvalue(), target, x=x)
    yield Case("resnet18", ours, partial(network.to(device), x), "PyTorch")


def measure(case: Case, bandwidth: float | None) -> dict[str, Any]:
    want = case.peer().cpu().numpy()
    error = float(np.abs(case.ours() - want).max() / np.abs(want).max())
    # JSON has no NaN.
    row: dict[str, Any] = {"case": case.name, "error": error if np.isfinite(error) else None}
    row["is_right"] = error <= TOLERANCE
    if bandwidth is not None:
        turns = [partial(gpu_seconds, case.ours), partial(gpu_seconds, case.peer)]
        (seconds, _), (_, ratio) = take_turns(turns)
        row |= {"seconds": seconds, "peer": case.peer_name, "speed": ratio}
        if case.traffic:
            ratio = row["share_of_bandwidth"] = case.traffic / seconds / bandwidth
        if case.has_aim:
            row["meets_aim"] = ratio >= AIM
    return row


def describe(row: dict[str, Any]) -> str:
    text = f"{row['case']:18} error {np.nan if row['error'] is None else row['error']:.0e}"
    if "seconds" in row:
        text += f"  {row['seconds'] * 1e3:8.3f} ms  {row['speed']:.2f}x {row['peer']}"
    if "share_of_bandwidth" in row:
        text += f"  {row['share_of_bandwidth']:.2f} of the bandwidth"
    return text + ("" if row.get("meets_aim", True) else f"  below the aim of {AIM}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--values-only", action="store_true", help="on small cases, with no times")
    parser.add_argument("--json", action="store_true", help="print each case as a line of JSON")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    bandwidth, device, shrink = None, "cpu", 16
    if not args.values_only:
        if args.target != "cuda" or not torch.cuda.is_available():
            sys.exit("times need target 'cuda', an NVIDIA GPU and a build of PyTorch for it")
        device, shrink = "cuda", 1
        source = torch.randn(1 << 27, device=device)
        bandwidth = 2 * source.nbytes / gpu_seconds(partial(torch.empty_like(source).copy_, source))
        print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s")
    rows = []
    for case in cases(args.target, device, shrink):
        rows.append(measure(case, bandwidth))
        print(json.dumps(rows[-1]) if args.json else describe(rows[-1]), flush=True)
    return not all(row["is_right"] and row.get("meets_aim", True) for row in rows)


if __name__ == "__main__":
    sys.exit(main())

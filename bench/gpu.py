"""Target "cuda" against cuBLAS, cuDNN and eager PyTorch, with TF32 off.

A time is that of a whole call from Python, until the GPU is done. Both sides' arrays stay on the
GPU. Without one, `--values-only --target opencl` checks small cases against PyTorch on the CPU.
"""

import argparse
import importlib.util
import io
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import torch
from timing import one_turn, race
from torch import nn

import tilewright as tw

TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2}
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
    ours: Callable[[], Any]
    peer: Callable[[], torch.Tensor]
    peer_name: str
    # The least ratio to the peer's speed, or to the bandwidth if there is `traffic`.
    aim: float = 0
    # What must be read and written, if memory sets the speed.
    traffic: int = 0
    tolerance: float | None = None


@dataclass
class Setting:
    target: str
    device: str
    # What the sizes are divided by.
    shrink: int

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=dtype)

    def runner(self, model: bytes, **inputs: torch.Tensor) -> Callable[[], Any]:
        shapes = {name: tuple(x.shape) for name, x in inputs.items()}
        compiled = tw.compile(model, target=self.target, shapes=shapes)
        return lambda: next(iter(compiled.run(inputs).values()))

    def network(self, name: str, module: nn.Module, x: torch.Tensor) -> Case:
        file = io.BytesIO()
        torch.onnx.export(module.eval(), (x,), file, input_names=["x"], dynamo=False)
        x = x.to(self.device)
        ours = self.runner(file.getvalue(), x=x)
        return Case(name, ours, partial(module.to(self.device), x), "PyTorch", aim=1)


def one_graph(graph: str, **weights: torch.Tensor) -> bytes:
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g ' + graph)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.cpu().numpy(), name))
    return bytes(model.SerializeToString())


def products(on: Setting) -> Iterator[Case]:
    for kind, dtype, aim in [("float", torch.float32, 0.8), ("float16", torch.float16, 0.6)]:
        model = one_graph(f"({kind}[m,k] a, {kind}[k,n] b) => ({kind} c) {{ c = MatMul(a, b) }}")
        for size in (1024 // on.shrink, 4096 // on.shrink):
            a, b = (on.normal(size, size, dtype=dtype) for _ in range(2))
            peer = partial(torch.matmul, a, b)
            yield Case(f"{kind} {size}", on.runner(model, a=a, b=b), peer, "cuBLAS", aim)


def streams(on: Setting) -> Iterator[Case]:
    x = on.normal(1024 // on.shrink, 1 << 16)
    graph = "(float[b,n] x) => (float[b,1] y) { a = Constant<value_ints=[1]>() y = ReduceL2(x, a) }"
    peer = partial(torch.linalg.vector_norm, x, dim=1, keepdim=True)
    yield Case("norm", on.runner(one_graph(graph), x=x), peer, "PyTorch", 0.8, x.nbytes)

    count = 50_000 // on.shrink
    frames, window = on.normal(count, FRAME), torch.hann_window(FRAME).to(on.device)
    kernel, out = tw.compile(tw.parse(OVERLAP_ADD), target=on.target), on.normal(count * HOP)

    def overlap_add() -> torch.Tensor:
        kernel(frames, window, out)
        return out

    def fold() -> torch.Tensor:
        size = (1, (count - 1) * HOP + FRAME)
        total = nn.functional.fold((frames * window).T, size, (1, FRAME), stride=(1, HOP))
        return total.flatten()[: count * HOP]

    yield Case("overlap-add", overlap_add, fold, "PyTorch", 0.8, frames.nbytes + out.nbytes)


def layers(on: Setting) -> Iterator[Case]:
    x, w = on.normal(32 // on.shrink, 128, 28, 28), on.normal(128, 128, 3, 3)
    graph = "(float[n,c,h,v] x) => (float[n,c,h,v] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    peer = partial(nn.functional.conv2d, x, w, padding=1)
    yield Case("convolution", on.runner(one_graph(graph, w=w), x=x), peer, "cuDNN")

    shape = (1, 16 // on.shrink, 2048 // on.shrink, 64)
    q, k, v = (on.normal(*shape, dtype=torch.float16) for _ in range(3))
    graph = """(float16[b,h,n,d] q, float16[b,h,n,d] k, float16[b,h,n,d] v) => (float16 y) {
        columns = Transpose<perm=[0,1,3,2]>(k)  products = MatMul(q, columns)
        scores = Mul(products, scale)  weights = Softmax(scores)  y = MatMul(weights, v) }"""
    ours = on.runner(one_graph(graph, scale=torch.tensor(0.125).half()), q=q, k=k, v=v)
    peer = partial(nn.functional.scaled_dot_product_attention, q, k, v)
    yield Case("attention", ours, peer, "PyTorch")


def has(package: str, case: str) -> bool:
    if importlib.util.find_spec(package) is not None:
        return True
    print(f"{case} is left out, since {package} is not installed", file=sys.stderr)
    return False


def networks(on: Setting) -> Iterator[Case]:
    # It has MiniLM's sizes, and needs no other package.
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    encoder = nn.TransformerEncoder(layer, 6 if on.shrink == 1 else 1)
    # PyTorch's fused layer cannot be exported, and it is not chosen while gradients are on.
    with torch.enable_grad():
        case = on.network(
            "minilm",
            nn.Sequential(nn.Embedding(30522, 384), encoder),
            torch.randint(30522, (1, 128)),
        )
    yield case
    if has("torchvision", "resnet50"):
        import torchvision

        side = 224 if on.shrink == 1 else 32
        yield on.network("resnet50", torchvision.models.resnet50(), torch.randn(1, 3, side, side))


def decoding(on: Setting) -> Iterator[Case]:
    """A token after 32 to 96 others, with seeded weights of SmolLM2-135M's sizes: ours at Q8_0."""
    if not has("transformers", "decoding"):
        return
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152 // on.shrink}
    heads = {"num_attention_heads": 9, "num_key_value_heads": 3}
    model = LlamaForCausalLM(
        LlamaConfig(num_hidden_layers=30 // on.shrink, **sizes, **heads)
    ).eval()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        ours = tw.LanguageModel(Path(folder), target=on.target, quantize="q8_0")
    tokens = torch.arange(5, 37, device=on.device)[None]
    cache = model.to(on.device)(tokens).past_key_values
    session = ours.session()
    session.feed(range(5, 37))

    def step() -> Any:
        nonlocal session
        if len(session.tokens) == 96:
            session = ours.session()
            session.feed(range(5, 37))
        return session.feed([5])

    def peer() -> torch.Tensor:
        if cache.get_seq_length() == 96:
            cache.crop(32)
        return model(tokens[:, :1], past_key_values=cache).logits[0, 0]

    yield Case("decoding", step, peer, "transformers", aim=1, tolerance=0.1)


def until_done(work: Callable[[], object]) -> Callable[[], None]:
    def call() -> None:
        work()
        torch.cuda.synchronize()

    return call


def measure(case: Case, bandwidth: float | None) -> dict[str, Any]:
    want = case.peer().cpu()
    got = torch.from_dlpack(case.ours()).cpu()
    error = float((got.float() - want.float()).abs().max() / want.abs().max())
    # JSON has no NaN.
    row: dict[str, Any] = {"case": case.name, "error": error if np.isfinite(error) else None}
    row["is_right"] = error <= (case.tolerance or TOLERANCES[want.dtype])
    if bandwidth is not None:
        seconds, _, ratio = race(case.ours, until_done(case.peer))
        row |= {"seconds": seconds, "peer": case.peer_name, "speed": ratio}
        if case.traffic:
            ratio = row["share_of_bandwidth"] = case.traffic / seconds / bandwidth
        if case.aim:
            row |= {"aim": case.aim, "meets_aim": ratio >= case.aim}
    return row


def describe(row: dict[str, Any]) -> str:
    text = f"{row['case']:18} error {np.nan if row['error'] is None else row['error']:.0e}"
    if "seconds" in row:
        text += f"  {row['seconds'] * 1e3:8.3f} ms  {row['speed']:.2f}x {row['peer']}"
    if "share_of_bandwidth" in row:
        text += f"  {row['share_of_bandwidth']:.2f} of the bandwidth"
    return text + ("" if row.get("meets_aim", True) else f"  below the aim of {row['aim']}")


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
    bandwidth, setting = None, Setting(args.target, "cpu", 16)
    if not args.values_only:
        if args.target != "cuda" or not torch.cuda.is_available():
            sys.exit("times need target 'cuda', an NVIDIA GPU and a build of PyTorch for it")
        setting = Setting("cuda", "cuda", 1)
        source = setting.normal(1 << 27)
        copy = until_done(partial(torch.empty_like(source).copy_, source))
        bandwidth = 2 * source.nbytes / one_turn(copy)
        print(f"{torch.cuda.get_device_name()}: a copy moves {bandwidth / 1e9:.0f} GB/s")
    rows = []
    for cases in (products, streams, layers, networks, decoding):
        for case in cases(setting):
            rows.append(measure(case, bandwidth))
            print(json.dumps(rows[-1]) if args.json else describe(rows[-1]), flush=True)
    return not all(row["is_right"] and row.get("meets_aim", True) for row in rows)


if __name__ == "__main__":
    sys.exit(main())

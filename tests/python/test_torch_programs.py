"""Programs of torch.export as sources, and kernels as PyTorch's operators."""

import pickle

import numpy as np
import pytest
from gpus import LANGUAGES, each_of, model_on
from models import assert_close

import tilewright as tw

torch = pytest.importorskip("torch", reason="needs PyTorch")
from pytorch_cases import assert_agrees, assert_near  # noqa: E402

nn = torch.nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 16)
        self.layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
        self.register_buffer("offset", torch.randn(16))

    def forward(self, tokens, gain=2):
        states = self.layer(self.embed(tokens) + self.offset)
        return {"states": states, "best": (states[:, 1:].argmax(-1), states.mean(1) * gain)}


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture(scope="module")
def program():
    torch.manual_seed(0)
    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    return torch.export.export(
        Tagger().eval(), (torch.randint(50, (2, 9)), 3), dynamic_shapes=[sizes, None]
    )


def assert_runs(model, program, shapes=((2, 9), (3, 40))):
    for shape in shapes:
        tokens = torch.randint(50, shape)
        want = program.module()(tokens, 3)
        got = model.run({"tokens": tokens.numpy()})
        assert [*got] == ["states", "best_0", "best_1"]
        for mine, theirs in zip(got.values(), [want["states"], *want["best"]], strict=True):
            assert_close(mine, theirs.detach().numpy(), 2e-5)


def test_a_program_with_open_sizes(program):
    assert not tw.check(program).blockers
    model = tw.compile(program)
    assert_runs(model, program)
    assert_runs(pickle.loads(pickle.dumps(model)), program)
    fixed = tw.compile(program, shapes={"tokens": (3, 40)})
    assert fixed.outputs[0] == ("states", "float32", [3, 40, 16])
    assert_runs(fixed, program, [(3, 40)])


def test_a_file_becomes_a_library(program, tmp_path):
    torch.export.save(program, tmp_path / "tagger.pt2")
    tw.compile(tmp_path / "tagger.pt2").export(tmp_path / "out")
    assert (tmp_path / "out" / "tw_tagger.h").exists()
    assert_runs(tw.load(tmp_path / "out"), program)


@each_of(LANGUAGES)
def test_a_program_runs_on_a_gpu(program, language):
    assert_runs(model_on(language, program), program)


def test_sizes_from_data_and_their_assertions():
    def work(x):
        count = x[0].long().item()
        torch._check(count >= 0)
        torch._check(count < 9)
        return x[x > 1].sum() + torch.arange(count)

    model = tw.compile(torch.export.export(Calls(work), (torch.ones(4),)))
    np.testing.assert_array_equal(model.run({"x": np.float32([3, 0, 2, 1])})["output"], [5, 6, 7])
    with pytest.raises(tw.Error, match="assertion failed"):
        model.run({"x": np.float32([9, 0, 0, 0])})


def open_along(dim, function, size):
    return tw.compile(
        torch.export.export(Calls(function), (torch.ones(size),), dynamic_shapes=[{0: dim}])
    )


def test_a_size_outside_its_range_is_refused():
    model = open_along(torch.export.Dim("n", min=12, max=20), lambda x: x[:10] * 2, 16)
    for size in (12, 20):
        assert model.run({"x": np.ones(size, "f")})["output"].tolist() == [2] * 10
    for size, message in [(11, "axis 0 of 'x' must be at least 12"), (21, "at most 20")]:
        with pytest.raises(tw.Error, match=message):
            model.run({"x": np.ones(size, "f")})
    with pytest.raises(tw.Error, match="beyond an axis of 1"):
        open_along(torch.export.Dim.AUTO, lambda x: x[:2] * 2, 16).run({"x": np.ones(1, "f")})


def test_a_derived_size():
    def work(x):
        return x[1:].view(-1, 3).sum(1)

    model = open_along(3 * torch.export.Dim("k", max=99) + 1, work, 13)
    x = torch.randn(22)
    assert_close(model.run({"x": x.numpy()})["output"], work(x).numpy(), 1e-6)
    with pytest.raises(tw.Error, match="multiple of 3"):
        model.run({"x": np.ones(21, "f")})


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_composition_that_export_would_keep(mode):
    module, x = nn.Upsample(scale_factor=2, mode=mode), torch.randn(1, 3, 4, 5)
    model = tw.compile(torch.export.export(module, (x,)))
    assert_close(model.run({"input": x.numpy()})["output"], module(x).numpy(), 1e-6)


def test_what_cannot_be_compiled_is_named(tmp_path):
    x = (torch.ones(2, 3),)
    lacking = torch.export.export(Calls(lambda x: x.lgamma().erfinv()), x)
    assert [each.split(":")[0] for each in tw.check(lacking).blockers] == [
        "aten.erfinv.default",
        "aten.lgamma.default",
    ]
    (tmp_path / "junk.pt2").write_text("junk")
    for source, message in [
        (lacking, "aten.lgamma"),
        (torch.export.export(nn.BatchNorm1d(3), x), "changes 'running_mean' in place"),
        (nn.ReLU(), "give a module to torch.compile"),
        (tmp_path / "junk.pt2", "cannot load .*junk"),
        (tmp_path / "none.pt2", "cannot read .*none"),
    ]:
        with pytest.raises(tw.Error, match=message):
            tw.compile(source)


def kernel(parameters, *lines):
    arrays = {"x": "(n, m)", "w": "(m,)", "y": "(n, m)", "total": "(n + 1,)"}
    declared = [
        f"{name}: T.float32"
        if name == "gain"
        else f"{name}: T.Buffer({arrays[name.removeprefix('grad_')]})"
        for name in parameters.split()
    ]
    body = "".join(f"        {line}\n" for line in lines)
    head = f"@T.prim_func\ndef main({', '.join(declared)}):\n"
    return tw.parse(f"n, m = T.int64(), T.int64()\n{head}    for i, j in T.grid(n, m):\n{body}")


def test_a_kernel_is_an_operator_with_a_gradient():
    scale = tw.torch_operator(
        kernel("x w gain y", "y[i, j] = T.exp(x[i, j] * w[j]) * gain"),
        backward=kernel(
            "x w y grad_y grad_x grad_w",
            "grad_x[i, j] = grad_y[i, j] * y[i, j] * w[j]",
            "grad_w[j] += grad_y[i, j] * y[i, j] * x[i, j]",
        ),
    )
    sums = tw.torch_operator(kernel("x total", "total[i + 1] += x[i, j]"))
    x, w = torch.randn(7, 3).t().requires_grad_(), torch.randn(7, requires_grad=True)
    got, want = scale(x, w, 0.5), (x * w).exp() * 0.5
    assert_near(
        *([each, *torch.autograd.grad(each.square().sum(), (x, w))] for each in (got, want))
    )
    assert_near([sums(x.detach())], [nn.functional.pad(x.detach().sum(1), (1, 0))])
    torch.library.opcheck(scale, (x, w, 0.5))
    calls = [(torch.randn(n, 7, requires_grad=True), w) for n in (2, 5)]
    assert_agrees(
        lambda x, w: (scale(x.sin(), w, 2.0) + 1, sums(x.detach()) * 2), *calls, dynamic=True
    )


def test_a_kernel_that_cannot_be_an_operator_is_refused():
    copy = kernel("x y", "y[i, j] = x[i, j]")
    for arguments, message in [
        ({"kernel": kernel("w y", "y[i, j] = w[j]")}, "the size 'n'"),
        (
            {"kernel": copy, "backward": kernel("w grad_y grad_x", "grad_x[i, j] = w[j]")},
            "cannot read 'w'",
        ),
        ({"kernel": copy, "name": "a b"}, "letters, digits"),
        ({"kernel": "text"}, "not a str"),
    ]:
        with pytest.raises(tw.Error, match=message):
            tw.torch_operator(**arguments)
    with pytest.raises(tw.Error, match="must have 2 dimensions"):
        tw.torch_operator(copy)(torch.ones(3))

"""PyTorch's own samples of its operators, forward and backward, against eager mode.

Each has up to TILEWRIGHT_SAMPLES of them, by default 6, in one graph.
"""

import os
import re
import warnings

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytest.importorskip("expecttest", reason="PyTorch's samples need expecttest")
from pytorch_cases import assert_agrees, assert_near, compiled, tensors_in, with_gradients  # noqa: E402
from torch._inductor import inductor_prims  # noqa: E402, F401
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402

from tilewright._torch import description  # noqa: E402

aten, F = torch.ops.aten, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLES = int(os.environ.get("TILEWRIGHT_SAMPLES", "6"))
PYTORCHS_TOLERANCE = 1e-5
KNOWN_REFUSALS = "is not supported|must hold floats|beyond its input|a part of its storage"
# Random ones, and others that have no samples to compare.
TESTED_ELSEWHERE = """
    _assert_scalar _local_scalar_dense bernoulli native_dropout normal_functional rand rand_like
    randn randn_like true_divide uniform
"""
LEFT_OUT = {
    "wholly PyTorch's": r"linalg\.(?!vector_norm|cross)|fft|special|sparse|signal|jiter|lu|svd|"
    r"chol|pca|qr|geqrf|ormqr|.*gamma|hist|i?stft|torch|pinv|to_sparse|triangular|logdet|complex|"
    r"polar|imag|view_as_|c(double|float|half)|unique|resize|nn.functional.ctc|"
    r"_upsample|_segment",
    "random, or undefined": r"(new_)?empty|rand|bernoulli|normal$|uniform|multinomial|cauchy|expon|"
    r"geome|log_normal|nn.functional.(\w*dropout|rrelu|fractional|multi_head)",
    "compositions, with hundreds of samples": r"masked\.|(nan)?quantile|matrix_exp|cov|corrcoef",
    "PyTorch cannot trace them": "combinations|masked_select|tensor_split",
}
# Eager mode orders equal elements at will, and rounds linspace otherwise than its decomposition.
ONLY_IN_FLOATS = {"argsort", "msort", "sort", "topk", "linspace"}
CASES = {
    f"{op.full_name}-{str(dtype).removeprefix('torch.')}": (op, dtype)
    for op in op_db
    for dtype in (torch.float32, torch.int64)
    if dtype in op.supported_dtypes("cpu")
    and not re.match("|".join(LEFT_OUT.values()), op.name)
    and (dtype.is_floating_point or op.name not in ONLY_IN_FLOATS)
}
ran, reached = set(), set()


@pytest.fixture(autouse=True)
def noting_operators(monkeypatch):
    text = description.Description.text

    def note(self):
        reached.update(node["operator"] for node in self.nodes if self.outputs)
        return text(self)

    monkeypatch.setattr(description.Description, "text", note)
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        yield


def run(function, calls, dtype):
    """On copies, since some operators update an argument. Those keep their strides."""

    def copy(x):
        own = x.detach().to(dtype) if x.dtype == torch.float32 else x.detach()
        return (
            own.clone() if own.is_contiguous() and own._base is None and x._base is None else own
        ).requires_grad_(x.requires_grad)

    calls = tree_map_only(torch.Tensor, copy, calls)
    return with_gradients(function(calls), tensors_in(calls))


@pytest.mark.parametrize("name", CASES)
def test_samples(name):
    op, dtype = CASES[name]
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    calls = [
        (each.input, each.args, each.kwargs)
        for each in op.sample_inputs("cpu", dtype, requires_grad=has_gradient)
        if not each.kwargs.get("dropout_p")
    ]
    # Few of attention's samples reach its fused form.
    calls = calls if "scaled_dot" in op.name else calls[:: -(-len(calls) // SAMPLES) or 1]
    function = getattr(F, op.name.rpartition(".")[2]) if "scaled_dot" in op.name else op.op

    def apply(calls):
        return [function(first, *rest, **options) for first, rest, options in calls]

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        got = run(compiled(apply, fullgraph=False), calls, torch.float32)
    want = run(apply, calls, torch.float32)
    ran.add(name)
    left = [str(each.message) for each in seen if " runs in PyTorch" in str(each.message)]
    assert [each for each in left if not re.search(KNOWN_REFUSALS, each)] == []
    try:
        assert_near(got, want, least=PYTORCHS_TOLERANCE)
    except AssertionError:
        # Where terms cancel, eager mode's own result may be its rounding.
        exact = [
            each.to(like.dtype)
            for each, like in zip(run(apply, calls, torch.float64), want, strict=True)
        ]
        assert_near(got, exact, least=PYTORCHS_TOLERANCE)


def without_samples(x, whole):
    hidden = x.masked_fill(whole > 4, -torch.inf)
    return [
        whole << 3,
        whole >> whole % 3,
        aten._safe_softmax(torch.cat([hidden, torch.full_like(x, -torch.inf)]), -1),
        torch.ops.prims.fma(x, x, x),
        torch.ops.prims.convert_element_type(x, torch.float64),
        torch.ops.prims.iota(
            5, start=2, step=3, dtype=torch.int32, device=x.device, requires_grad=False
        ),
    ]


def test_operators_without_samples():
    assert_agrees(without_samples, (torch.randn(5, 9), torch.randint(9, (5, 9))))


def test_undefined_tensors_are_zeros():
    def undefined(x):
        return [
            torch.empty(2, 3),
            torch.empty_like(x),
            torch.empty_permuted((2, 3), (1, 0)),
            torch.empty_strided((2, 3), (1, 2)),
            x.new_empty_strided((2, 3), (1, 2)),
        ]

    x = torch.ones(2, 3)
    for got, want in zip(compiled(undefined)(x), undefined(x), strict=True):
        assert (got.tolist(), got.stride()) == ([[0] * 3] * 2, want.stride())


def test_the_samples_reach_every_operator():
    if ran != CASES.keys():
        pytest.skip("needs all the samples to have run")
    unreached = {name.rpartition(".")[0] for name in description.mapped_operators()}
    unreached -= {name.rpartition(".")[0] for name in reached}
    assert " ".join(sorted(unreached - set(TESTED_ELSEWHERE.split()))) == ""

"""Runs a function in eager mode and through our back end, and compares the two."""

import warnings
from contextlib import contextmanager

import torch
from torch.utils._pytree import tree_leaves

import tilewright as tw


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="tilewright", **{"fullgraph": True, **options})


@contextmanager
def nothing_left_to_pytorch():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".* runs in PyTorch", tw.PerformanceWarning)
        yield


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def with_gradients(results, sources):
    """The results, and the gradients of a random mix of them."""
    results = tensors_in(results)
    roots = [each for each in results if each.requires_grad]
    if not roots:
        return results
    random = torch.Generator().manual_seed(0)
    weights = [
        torch.randn(each.shape, generator=random, dtype=torch.float32).to(each.dtype)
        for each in roots
    ]
    sources = [each for each in sources if each.requires_grad]
    return [*results, *torch.autograd.grad(roots, sources, weights, materialize_grads=True)]


def assert_near(got, want, tolerance=2e-5, least=0):
    """Floats agree to this share of the largest finite one, or to `least`, and all else exactly."""
    assert len(got) == len(want)
    for mine, theirs in zip(got, want, strict=True):
        finite = theirs[theirs.isfinite()].abs() if theirs.is_floating_point() else torch.ones(0)
        most = max(tolerance * max(finite.max().item(), 1e-2), least) if finite.numel() else 0
        torch.testing.assert_close(mine, theirs, rtol=0, atol=most, equal_nan=True)


def assert_agrees(function, *calls, tolerance=2e-5, **options):
    """Each call is a tuple of arguments. Those that require a gradient get one."""
    ours = compiled(function, **options)
    weights = [*function.parameters()] if isinstance(function, torch.nn.Module) else []
    for arguments in calls:
        sources = tensors_in(arguments) + weights
        with nothing_left_to_pytorch():
            got = with_gradients(ours(*arguments), sources)
        assert_near(got, with_gradients(function(*arguments), sources), tolerance)

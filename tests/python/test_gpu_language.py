"""Language models on a device, whose cache stays there."""

import numpy as np
import pytest
from gguf_models import Model, of_family, relative_error
from gpus import DRIVERS, each_of, require

import tilewright as tw

# Inputs are rounded to bytes, so a last bit that differs can move a code.
TOLERANCE = 0.02


@each_of(DRIVERS)
@pytest.mark.parametrize(
    ("family", "weights", "cache"),
    [("llama", "Q4_K", "f16"), ("granitemoe", "Q8_0", "q8_0"), ("qwen35", "F16", "f16")],
)
def test_logits_agree_with_the_cpu(language, family, weights, cache, tmp_path):
    require(language)
    model = of_family(family, (weights,)) if family != "llama" else Model(formats=(weights,))
    path = model.write(tmp_path / "model.gguf")
    sessions = [
        tw.LanguageModel(path, target=target, cache_type=cache).session()
        for target in (language, "cpu")
    ]
    tokens = np.random.default_rng(0).integers(5, 200, 110).tolist()
    # One row, a few and many have kernels of their own, and the cache must grow.
    for piece in (tokens[:5], tokens[5:6], tokens[6:109], tokens[109:]):
        got, want = (session.feed(piece) for session in sessions)
        assert relative_error(got, want) < TOLERANCE

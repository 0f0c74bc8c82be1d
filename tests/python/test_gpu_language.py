"""Language models on a device, whose cache stays there."""

import numpy as np
import pytest
from gguf_models import Model, of_family, relative_error
from gpus import DRIVERS, each_of, require, run_export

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


@pytest.mark.parametrize(
    ("language", "family", "weights", "cache"),
    [
        ("metal", "llama", "Q4_K", "f16"),
        # Its thread would take more loop steps than lavapipe allows, so Chromium has it for WGSL.
        ("metal", "qwen35", "F16", "f16"),
        ("wgsl", "llama", "Q8_0", "f16"),
        ("wgsl", "lfm2moe", "Q4_0", "q8_0"),
    ],
)
def test_an_export_continues_one_text(language, family, weights, cache, tmp_path):
    model = of_family(family, (weights,)) if family != "llama" else Model(formats=(weights,))
    lm = tw.LanguageModel(model.write(tmp_path / "model.gguf"), cache_type=cache, context=600)
    plan, session = run_export(language, lm), lm.session()
    assert plan.plan["language"]["context"] == 600
    states = {
        each["name"]: np.zeros(
            [20 if n == "page_count" else n for n in each["shape"]], each["type"]
        )
        for each in plan.plan["inputs"][2:]
    }
    tokens = np.random.default_rng(0).integers(5, 200, 600)
    # The keys come in chunks of 512, which one model crosses.
    ends = [5, 6, 8, 43, *([530, 531] if (language, weights) == ("wgsl", "Q8_0") else [44])]
    for start, end in zip([0, *ends], ends, strict=False):
        states = plan.run({"tokens": tokens[start:end], "start": start, **states})
        got = states.pop("logits")[0]
        assert relative_error(got, session.feed(tokens[start:end].tolist())) < TOLERANCE
    small = {name: x[:2] for name, x in states.items()}
    for given, start, message in [
        ([1, 2], 599, "2 tokens from position 599 do not fit in the context of 600"),
        ([1, 9999], 0, "there is no token 9999"),
        ([], 0, "no tokens"),
        ([1], 32, "need 3 pages, but have 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan.run({"tokens": given, "start": start, **small})

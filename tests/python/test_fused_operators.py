"""Attention, the com.microsoft operators and noise."""

import numpy as np
import onnx
import pytest
from models import assert_matches_reference, make_model, normal

import tilewright as tw


def microsoft_model(graph, weights=None):
    model = make_model(graph.replace("ms.", "com.microsoft."), weights)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def test_causal_attention_with_shared_heads_and_a_growing_cache():
    graph = """(float[b,s,32] q, float[b,s,16] k, float[b,s,16] v, float[b,2,p,8] pk,
                float[b,2,p,8] pv) => (float[b,s,32] y, float[b,2,t,8] nk, float[b,2,t,8] nv) {
        y, nk, nv = Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(q, k, v, "", pk, pv)
    }"""
    feeds = [
        {
            "q": normal(b, s, 32),
            "k": normal(b, s, 16),
            "v": normal(b, s, 16, seed=1),
            "pk": normal(b, 2, p, 8),
            "pv": normal(b, 2, p, 8, seed=1),
        }
        for b, s, p in [(1, 1, 9), (2, 19, 3)]
    ]
    assert_matches_reference(make_model(graph, opset=23), *feeds)


@pytest.mark.parametrize("options", ["", ", interleaved=1", ", rotary_embedding_dim=4"])
def test_rotary_embedding(options):
    graph = f"""(float[b,s,16] x, int64[b,s] at) => (float[b,s,16] y) {{
        y = RotaryEmbedding<num_heads=2{options}>(x, cos, sin, at)
    }}"""
    angles = normal(20, 2 if "dim" in options else 4)
    model = make_model(graph, {"cos": np.cos(angles), "sin": np.sin(angles)}, opset=23)
    assert_matches_reference(model, {"x": normal(2, 5, 16), "at": np.arange(10).reshape(2, 5) + 3})


def test_an_optimised_bert_layer():
    graph = """(int32[b,s] ids, int32[b,s] kinds, int32[b,s] mask) => (float[b,s,16] y) {
        x, ends = ms.EmbedLayerNormalization(ids, kinds, words, places, segments, gain, shift, mask)
        mixed = ms.Attention<num_heads=2>(x, qkv, qkv_bias, ends)
        h, "", "", sum = ms.SkipLayerNormalization<epsilon=1e-5>(mixed, x, gain, shift, shift)
        wide = ms.FusedMatMul<transB=1, alpha=0.5>(h, square)
        exact = ms.BiasGelu(wide, shift)
        fast = ms.FastGelu(wide, gain)
        quick = ms.QuickGelu<alpha=1.5>(sum)
        plain = ms.Gelu(quick)
        partial = Add(exact, fast)
        y = Add(partial, plain)
    }"""
    shapes = {"words": (30, 16), "places": (12, 16), "segments": (2, 16), "qkv": (16, 48)}
    shapes |= {"qkv_bias": (48,), "gain": (16,), "shift": (16,), "square": (16, 16)}
    weights = {name: normal(*s, seed=i, scale=0.5) for i, (name, s) in enumerate(shapes.items())}
    feeds = []
    for lengths in ([4], [11, 6, 1]):
        mask = np.int32(np.arange(max(lengths)) < np.array(lengths)[:, None])
        ids = np.random.default_rng(0).integers(0, 30, mask.shape, np.int32)
        feeds.append({"ids": ids, "kinds": ids % 2, "mask": mask})
    assert_matches_reference(microsoft_model(graph, weights), *feeds)


@pytest.mark.parametrize(
    "mask",
    [[7, 5, 0, 1], [[1] * 7, [1, 0, 1, 1, 1, 0, 1]], np.tri(4, 7, 3)[None].repeat(2, 0)],
    ids=["ends and starts", "keys", "pairs"],
)
def test_attention_with_a_past_and_each_kind_of_mask(mask):
    mask = np.int32(mask)
    graph = f"""(float[2,4,8] x, int32{list(mask.shape)} mask, float[2,2,2,3,4] past)
            => (float[2,4,8] y, float[2,2,2,7,4] present) {{
        y, present = ms.Attention<num_heads=2, unidirectional=1>(x, w, bias, mask, past)
    }}"""
    model = microsoft_model(graph, {"w": normal(8, 24, scale=0.4), "bias": normal(24)})
    feeds = {"x": normal(2, 4, 8), "mask": mask, "past": normal(2, 2, 2, 3, 4)}
    assert_matches_reference(model, feeds)


def test_noise_has_its_distribution_and_is_the_same_in_every_call():
    graph = """(float[n] x) => (float a, float b, float u, float coin) {
        a = RandomNormalLike<mean=1.0, scale=2.0>(x)
        b = RandomNormalLike<mean=1.0, scale=2.0>(x)
        u = RandomUniform<shape=[400, 500], low=-1.0, high=3.0, seed=7.0>()
        coin = Bernoulli(x)
    }"""
    feeds = {"x": np.full(200_000, 0.25, np.float32)}
    outputs = tw.compile(make_model(graph), threads=2).run(feeds)
    a, b, u, coin = outputs.values()
    np.testing.assert_allclose(np.quantile(a, [0.02275, 0.5, 0.84134]), [-3, 1, 3], atol=0.05)
    np.testing.assert_allclose(np.quantile(u, [0, 0.25, 0.5, 1]), [-1, 0, 1, 3], atol=0.02)
    assert set(coin) == {0, 1}
    assert coin.mean() == pytest.approx(0.25, abs=0.005)
    for one, other in [(a, b), (a[1:], a[:-1]), (u[1:], u[:-1])]:
        assert abs(np.corrcoef(one.ravel(), other.ravel())[0, 1]) < 0.01
    for name, again in tw.compile(make_model(graph), threads=1).run(feeds).items():
        np.testing.assert_array_equal(again, outputs[name])

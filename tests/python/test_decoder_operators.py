"""The com.microsoft operators that ONNX Runtime's optimiser and its model builder write."""

import numpy as np
import onnx
import onnxruntime
import pytest
from models import assert_close, check_nodes, from_nodes, i64, make_model, normal, reference

import tilewright as tw

HEADS, SHARED, SIZE = 6, 2, 16
ANGLES = normal(400, SIZE // 2)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
GROUPED_DIMS = {
    "q": ["b", "s", HEADS * SIZE],
    "k": ["b", "s", SHARED * SIZE],
    "v": ["b", "s", SHARED * SIZE],
    "qkv": ["b", "s", (HEADS + 2 * SHARED) * SIZE],
    "pk": ["b", SHARED, "p", SIZE],
    "pv": ["b", SHARED, "p", SIZE],
    "ends": ["b"],
    "at": ["b", "s"],
    "bias": [1, HEADS, "s", "t"],
}


def check_ms(nodes, *arguments, **options):
    check_nodes(nodes.replace("ms.", "com.microsoft."), *arguments, **options)


def grouped_feeds(lengths, tokens, room=None):
    """`lengths` count the new tokens too."""
    batch, total = len(lengths), max(*lengths, tokens)
    past = (batch, SHARED, total - tokens if room is None else room, SIZE)
    return {
        "q": normal(batch, tokens, HEADS * SIZE),
        "k": normal(batch, tokens, SHARED * SIZE),
        "v": normal(batch, tokens, SHARED * SIZE, seed=1),
        "qkv": normal(batch, tokens, (HEADS + 2 * SHARED) * SIZE),
        "pk": normal(*past, seed=2),
        "pv": normal(*past, seed=3),
        "ends": np.int32(lengths) - 1,
        "total": np.array(total, np.int32),
        "at": np.tile(np.arange(total - tokens, total) + 3, (batch, 1)),
        "bias": normal(1, HEADS, tokens, total),
    }


def grouped_model(options="", inputs="q, k, v", more=""):
    nodes = f"""y, yk, yv = com.microsoft.GroupQueryAttention
        <num_heads={HEADS}, kv_num_heads={SHARED}{options}>({inputs}, pk, pv, ends, total{more})"""
    weights = TABLES | {"sinks": normal(HEADS), "half": TABLES["cos"][:, :4]}
    return from_nodes(nodes, grouped_feeds([1], 1), weights, dims=GROUPED_DIMS)


@pytest.mark.parametrize(
    ("options", "inputs", "more"),
    [
        ("", "q, k, v", ""),
        (", do_rotary=1, scale=0.3", 'qkv, "", ""', ", cos, sin"),
        (", do_rotary=1, rotary_interleaved=1, local_window_size=5", "q, k, v", ", cos, sin, at"),
        (", softcap=2.0, smooth_softmax=1", "q, k, v", ""),
        (", local_window_size=70", "q, k, v", ', "", "", "", bias, sinks'),
        (", causal=0", "q, k, v", ""),
    ],
)
def test_group_query_attention(options, inputs, more):
    model = grouped_model(options, inputs, more)
    compiled = tw.compile(model)
    # Prompts, a padded one, single tokens, a prompt's later part, and a cache with room to spare.
    steps = [([1], 1), ([53, 53], 53), ([9, 4], 9), ([30, 7, 200], 1), ([190], 37), ([8, 5], 1, 20)]
    for step in steps:
        feeds = grouped_feeds(*step)
        results = zip(compiled.run(feeds).values(), reference(model, feeds), strict=True)
        for got, want in results:
            assert got.shape == want.shape
            for sample, length in enumerate(step[0]):
                assert_close(got[sample, ..., :length, :], want[sample, ..., :length, :])


def test_a_cache_that_is_its_own_output_is_updated_in_place():
    model = tw.compile(grouped_model(", do_rotary=1", more=", cos, sin"))
    cache = {name: np.full((2, SHARED, 100, SIZE), np.nan, np.float32) for name in ("pk", "pv")}
    copied = {name: array[:, :, :0] for name, array in cache.items()}
    for length, tokens in [(40, 40), (41, 1), (42, 1)]:
        feeds = grouped_feeds([length, length - 9], tokens)
        want, copied["pk"], copied["pv"] = model.run(feeds | copied).values()
        got = model.run(feeds | cache, out={"yk": cache["pk"], "yv": cache["pv"]})["y"]
        np.testing.assert_array_equal(got, want)
    for name, array in cache.items():
        np.testing.assert_array_equal(array[:, :, :42], copied[name])
        assert np.isnan(array[:, :, 42:]).all()
    with pytest.raises(tw.Error, match="overlaps an input"):
        model.run(feeds | cache, out={"yk": cache["pv"]})


@pytest.mark.parametrize("room", [5, 8])
def test_a_cache_that_holds_little_more_than_the_window(room):
    model = grouped_model(
        ", do_rotary=1, local_window_size=5, sliding_window_cache=1", more=", cos, sin"
    )
    compiled = tw.compile(model)
    for lengths, tokens in [([3], 3), ([20, 20], 20), ([8, 9, 40], 1), ([33], 12)]:
        feeds = grouped_feeds(lengths, tokens, room)
        (got, *caches), (want, *wanted) = compiled.run(feeds).values(), reference(model, feeds)
        for sample, length in enumerate(lengths):
            assert_close(got[sample, :length], want[sample, :length])
            held = length if length <= room else room - (room - length) % (room - 4)
            for cache, other in zip(caches, wanted, strict=True):
                assert_close(cache[sample, :, :held], other[sample, :, :held])


def test_float16_attention_takes_the_penalty_of_float32():
    nodes = 'y = ms.MultiHeadAttention<num_heads=2, mask_filter_value=-3.4e38>(q, q, q, "", mask)'
    feeds = {"q": normal(2, 3, 8).astype(np.float16), "mask": np.int32([[0, 0, 0], [0, 1, 1]])}
    check_ms(nodes, [feeds], tolerance=2e-3)


def test_a_samples_attention_does_not_depend_on_the_others():
    model = tw.compile(grouped_model(", local_window_size=150"))
    feeds = grouped_feeds([390, 3], 1)
    first = {name: value[:1] if value.shape[:1] == (2,) else value for name, value in feeds.items()}
    np.testing.assert_array_equal(model.run(first)["y"], model.run(feeds)["y"][:1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ends": np.int32([50])}, "50 earlier positions, but the past cache has only 9"),
        ({"total": np.array(3, np.int32)}, "10 positions, but the total length is 9"),
    ],
)
def test_lengths_beyond_the_cache_are_an_error(change, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(grouped_model()).run(grouped_feeds([10], 1) | change)


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ("", "q, k, v, bias, mask"),
        (", scale=0.2", 'q, k, v, "", ends, scores'),
        (", unidirectional=1", "q, q, q"),
        (", unidirectional=1", "q, k, v"),
        ("", "q, hk, hv, bias"),
        (", unidirectional=1", 'q, q, q, "", "", "", hk, hv'),
    ],
)
def test_multi_head_attention(options, inputs):
    feeds = {"q": normal(2, 5, 24), "k": normal(2, 7, 24), "v": normal(2, 7, 24, seed=1)}
    feeds |= {"hk": normal(2, 3, 7, 8), "hv": normal(2, 3, 7, 8, seed=1)}
    feeds |= {"ends": np.int32([7, 4]), "mask": np.int32(np.arange(7) < [[7], [2]])}
    outputs = "y, yk, yv" if inputs.endswith("hv") else "y"
    nodes = f"{outputs} = ms.MultiHeadAttention<num_heads=3{options}>({inputs})"
    check_ms(nodes, [feeds], {"bias": normal(72), "scores": normal(1, 3, 5, 7)})


@pytest.mark.parametrize(
    ("options", "shape", "at"),
    [
        ("", (2, 3, 32), i64([[4, 1, 9], [0, 0, 7]])),
        ("<interleaved=1>", (2, 4, 3, 16), i64([5])),
        ("<num_heads=2, rotary_embedding_dim=16>", (1, 3, 48), i64([[2, 3, 4]])),
    ],
)
def test_rotary_embedding(options, shape, at):
    nodes = f"y = ms.RotaryEmbedding{options}(x, at, cos, sin)"
    check_ms(nodes, [{"x": normal(*shape), "at": at}], TABLES)


@pytest.mark.parametrize("layout", [0, 1])
def test_rotary_embedding_by_three_positions(layout):
    nodes = (
        f"y = ms.MRotaryEmbedding<mrope_section=[4, 3, 1], mrope_layout={layout}>(x, at, cos, sin)"
    )
    check_ms(nodes, [{"x": normal(2, 2, 3, 16), "at": np.arange(18).reshape(3, 2, 3)}], TABLES)


def test_norms_and_gates():
    nodes = """
        y, "", "", ysum = ms.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, skip, gains, bias)
        yplain, yfactors = SimplifiedLayerNormalization<axis=-1, stash_type=1>(x, gains)
        ygated = ms.GatedRMSNorm<epsilon=0.1>(x, short, skip)
        yadded = ms.GatedAdd(x, skip, gate)
        ydecay, yrate = ms.LinearAttentionGate(x, bias, gains, skip)"""
    feeds = {"x": normal(2, 3, 20), "skip": normal(2, 3, 20, seed=1), "gate": normal(2, 3, 1)}
    check_ms(nodes, [feeds], {"gains": normal(20), "bias": normal(20, seed=1), "short": normal(5)})


def test_layers_with_a_state():
    nodes = """
        y, ystate = ms.LinearAttention<q_num_heads=2, kv_num_heads=2, update_rule="linear">
            (x, x, x, s)
        yconv, ylast = ms.CausalConvWithState<ndim=1, activation="silu">(x, w, "", last)"""
    feeds = {"x": normal(2, 3, 8), "s": normal(2, 2, 4, 4), "last": normal(2, 3, 3)}
    check_ms(nodes, [feeds], {"w": normal(3, 1, 4)})


@pytest.mark.parametrize(
    "activation", ["Relu", "Tanh", "LeakyRelu<alpha=0.2>", "HardSigmoid", "Elu", "Selu", "Clip"]
)
def test_what_the_optimiser_fuses_with_an_activation(activation, tmp_path):
    bounds = ", low, high" * (activation == "Clip")
    graph = f"""(float[n,3,6,6] x) => (float[n,5] y) {{
        c = Conv(x, w, b)
        a = {activation}(c{bounds})
        f = Flatten(a)
        g = Gemm<alpha=0.5>(f, m)
        y = {activation}(g{bounds})
    }}"""
    weights = {"w": normal(4, 3, 3, 3), "b": normal(4), "m": normal(64, 5, scale=0.2)}
    model = make_model(graph, weights | {"low": np.float32(-1), "high": np.float32(2)})
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    feeds = {"x": normal(2, 3, 6, 6)}
    (want,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    assert any("Fused" in node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert_close(tw.compile(tmp_path / "fused.onnx").run(feeds)["y"], want)


SWIGLU = """activation_type="swiglu", swiglu_fusion=1, swiglu_limit=2.0, activation_alpha=1.7,
    activation_beta=1.0"""


@pytest.mark.parametrize(
    "options",
    ['activation_type="gelu"', 'activation_type="silu"', f"{SWIGLU}, normalize_routing_weights=1"],
)
def test_mixture_of_experts(options):
    wide = 24 if "swiglu" in options else 12
    weights = {"up": normal(5, wide, 16), "ub": normal(5, wide), "down": normal(5, 16, 12)}
    feeds = [{"x": normal(1, rows, 16, scale=0.3), "r": normal(rows, 5)} for rows in (1, 9)]
    dims = {"x": [1, "n", 16], "r": ["n", 5]}
    check_ms(f"y = ms.MoE<k=2, {options}>(x, r, up, ub, down)", feeds, weights, dims=dims)


@pytest.mark.parametrize(("bits", "block"), [(4, 0), (8, 0), (4, 16)])
def test_quantized_mixture_of_experts(bits, block):
    random = np.random.default_rng(0)
    weights = {"ub": normal(4, 64)}
    for name, rows in [("up", 64), ("down", 32)]:
        weights[name] = random.integers(0, 256, (4, rows, 32 * bits // 8), np.uint8)
        weights[f"{name}s"] = normal(4, rows, *[2] * bool(block), scale=0.5**bits)
    options = f"k=2, expert_weight_bits={bits}, normalize_routing_weights=1, {SWIGLU}"
    options += f", block_size={block}" * bool(block)
    feeds = {"x": normal(7, 32), "r": normal(7, 4)}
    check_ms(f"y = ms.QMoE<{options}>(x, r, up, ups, ub, down, downs)", [feeds], weights)

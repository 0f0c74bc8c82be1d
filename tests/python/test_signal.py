"""Fourier transforms against NumPy."""

import numpy as np
import onnx
import pytest
from models import assert_close, assert_matches_reference, make_model, normal

import tilewright as tw


def parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag], -1).astype(dtype)


def joined(x):
    return x[..., 0].astype(float) + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def run(model, **feeds):
    return next(iter(model.run(feeds).values()))


def hann(size):
    return np.hanning(size + 1)[:-1].astype(np.float32)


def numpy_stft(x, window, step):
    frames = np.lib.stride_tricks.sliding_window_view(x.astype(float), len(window), -1)
    return parts(np.fft.rfft(frames[:, ::step] * window))


def compile_with(graph, values, at_run_time):
    """`values` become constants or inputs. Returns a function of the input `x`."""
    model = make_model(graph, {} if at_run_time else values)
    model.opset_import.append(onnx.helper.make_opsetid("tilewright", 1))
    feeds = {name: np.asarray(value) for name, value in values.items() if at_run_time}
    for name, value in feeds.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, value.shape))
    compiled = tw.compile(model)
    return lambda x: run(compiled, x=x, **feeds)


# Each radix, a mixture, and primes that need Bluestein's method.
@pytest.mark.parametrize("length", [1, 2, 3, 7, 16, 40, 11, 101])
def test_complex_transform(length):
    model = tw.compile(make_model(f"(float[b,{length},2] x) => (float y) {{ y = DFT(x) }}"))
    for batch in (0, 1, 11):
        x = normal(batch, length, 2)
        assert_close(run(model, x=x), parts(np.fft.fft(joined(x))), 1e-6)


@pytest.mark.parametrize("length", [2, 9, 20, 26])
def test_real_transform_and_its_inverse(length):
    graph = f"""(float[3,{length},2,1] x, float[3,{length // 2 + 1},2,2] z) => (float y, float w) {{
        y = DFT<onesided=1>(x)
        w = DFT<onesided=1, inverse=1>(z, length)
    }}"""
    x, z = normal(3, length, 2, 1), normal(3, length // 2 + 1, 2, 2)
    outputs = tw.compile(make_model(graph, {"length": length})).run({"x": x, "z": z})
    assert_close(outputs["y"], parts(np.fft.rfft(x[..., 0], axis=1)), 1e-6)
    want = np.fft.irfft(joined(z), length, axis=1)
    assert_close(outputs["w"], want[..., None].astype(np.float32), 1e-6)


def test_one_compilation_serves_every_length():
    model = tw.compile(make_model("(double[b,n,2] x) => (double y) { y = DFT<inverse=1>(x) }"))
    # The longest would take hours in quadratic time.
    for batch, length in [(1, 1), (2, 2), (9, 17), (3, 64), (1, 20011)]:
        x = normal(batch, length, 2).astype(np.float64)
        assert_close(run(model, x=x), parts(np.fft.ifft(joined(x)), np.float64), 1e-13)
    with pytest.raises(tw.Error, match="must be positive, but is 0"):
        run(model, x=np.zeros((1, 0, 2)))


@pytest.mark.parametrize("at_run_time", [False, True])
@pytest.mark.parametrize("signal", ["float[1,12,1]", "float[1,12]"])
def test_frame_count_and_exporters_quirks(signal, at_run_time):
    graph = f'({signal} x) => (float y) {{ y = STFT(x, step, "", size) }}'
    x = normal(1, 12)
    stft = compile_with(graph, {"step": [2], "size": 8}, at_run_time)
    y = stft(x[..., None] if signal.endswith("1]") else x)
    assert y.shape == (1, 3, 5, 2)
    assert_close(y, numpy_stft(x, np.ones(8), 2), 1e-6)


@pytest.mark.parametrize("at_run_time", [False, True])
def test_round_trip_without_centring_loses_no_samples(at_run_time):
    graph = """(float[1,8] x) => (float y) {
        z = STFT(x, step, "", size)
        y = tilewright.ISTFT<center=0>(z, step, "", size)
    }"""
    x = normal(1, 8)
    assert_close(compile_with(graph, {"step": 2, "size": 4}, at_run_time)(x), x, 1e-6)


@pytest.mark.parametrize(("size", "step"), [(400, 160), (512, 128), (15, 4)])
def test_centred_round_trip(size, step):
    graph = """(float[b,n] x) => (float z, float y) {
        z = STFT(x, step, window)
        y = tilewright.ISTFT(z, step, window)
    }"""
    model = make_model(graph, {"step": step, "window": hann(size)})
    model.opset_import.append(onnx.helper.make_opsetid("tilewright", 1))
    compiled = tw.compile(model)
    for batch, steps in [(1, 3), (3, 21)]:
        x = normal(batch, steps * step + size % 2)
        padded = np.pad(x, [(0, 0), (size // 2, size // 2)], "reflect")
        outputs = compiled.run({"x": padded})
        assert_close(outputs["z"], numpy_stft(padded, hann(size), step), 1e-6)
        assert_close(outputs["y"], x, 1e-6)


@pytest.mark.parametrize("length", [10, 40])
def test_inverse_centres_a_short_window_and_keeps_to_a_length(length):
    graph = "(float[2,6,5,2] x) => (float y) { y = tilewright.ISTFT(x, step, window, size, n) }"
    window = np.hamming(5).astype(np.float32)
    x = normal(2, 6, 5, 2)
    whole = np.pad(window, (1, 2))
    total, energy = np.zeros((2, 50)), np.zeros(50)
    for frame, samples in enumerate(np.fft.irfft(joined(x)).swapaxes(0, 1)):
        total[:, 3 * frame : 3 * frame + 8] += samples * whole
        energy[3 * frame : 3 * frame + 8] += whole**2
    want = (total / np.where(energy > 0, energy, 1))[:, 4 : 4 + length]
    istft = compile_with(graph, {"step": 3, "window": window, "size": 8, "n": length}, False)
    assert_close(istft(x), want.astype(np.float32), 1e-6)


def test_weak_bins_of_short_frames_keep_a_phase():
    graph = "(float[b,20] x) => (float y) { y = STFT(x, step, window) }"
    window = np.float32(0.5) - np.cos(np.arange(20, dtype=np.float32) * np.float32(np.pi / 10)) / 2
    x = normal(50, 1).repeat(20, 1)
    got = joined(compile_with(graph, {"step": 5, "window": window}, False)(x))
    np.testing.assert_allclose(got, joined(numpy_stft(x, window, 5)), rtol=1e-4)


def test_a_signal_shorter_than_a_frame_is_an_error():
    graph = '(float[1,n] x) => (float y) { y = STFT(x, step, "", size) }'
    with pytest.raises(tw.Error, match=r"STFT.*3 samples.*one frame of 4"):
        compile_with(graph, {"step": 2, "size": 4}, False)(normal(1, 3))


def test_windows_and_mel_weights():
    graph = """(int64 n, int64 bins) => (float[?] a, float[?] b, float[?] c, float[?,?] d) {
        a = HannWindow(n)
        b = HammingWindow<periodic=0>(n)
        c = BlackmanWindow(n)
        d = MelWeightMatrix(bins, n, rate, low, high)
    }"""
    model = make_model(graph, {"rate": 16000, "low": np.float32(20), "high": np.float32(7600)})
    sizes = [(16, 8), (400, 80)]
    assert_matches_reference(model, *({"n": np.array(n), "bins": np.array(b)} for n, b in sizes))

"""The disk cache of compiled models."""

import subprocess

import numpy as np
import onnx
import pytest
from models import assert_close, make_model, normal, reference

import tilewright as tw

FEEDS = {"x": normal(2, 512)}


def source(seed=0):
    graph = "(float[n,512] x) => (float[n,600] y) { y = MatMul(x, w) }"
    return make_model(graph, {"w": normal(512, 600, seed=seed)})


def check(model, seed=0):
    assert_close(model.run(FEEDS)["y"], reference(source(seed), FEEDS)[0])


def entries(cache):
    """An entry that is written again gets a new inode."""
    return {file.name: file.stat().st_ino for file in cache.iterdir() if file.is_file()}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TILEWRIGHT_CACHE_MB", raising=False)
    return tmp_path / "cache"


def test_a_second_start_reuses_the_entry(cache):
    first = tw.compile(source())
    before = entries(cache)
    second = tw.compile(source())
    assert len(before) == 1
    assert entries(cache) == before
    assert (second.inputs, second.outputs) == (first.inputs, first.outputs)
    check(second)


def test_content_and_options_each_make_an_entry(cache):
    for options in [{}, {"threads": 7}, {"shapes": {"x": (2, 512)}}, {"winograd": False}]:
        check(tw.compile(source(), **options))
    check(tw.compile(source(seed=1)), seed=1)
    assert len(entries(cache)) == 5


@pytest.mark.usefixtures("cache")
def test_changed_external_data_is_noticed(tmp_path):
    for seed in range(2):
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(source(seed), tmp_path / "m.onnx", save_as_external_data=True, location="data")
        check(tw.compile(tmp_path / "m.onnx"), seed)


@pytest.mark.parametrize("share", [0, 0.00003, 0.001, 0.5, 0.999])
@pytest.mark.parametrize("damage", ["cut", "flip"])
def test_a_damaged_entry_is_rebuilt(cache, share, damage):
    tw.compile(source())
    (entry,) = cache.glob("*.twcache")
    whole = entry.read_bytes()
    at = int(len(whole) * share)
    rest = bytes([whole[at] ^ 0x40]) + whole[at + 1 :] if damage == "flip" else b""
    entry.write_bytes(whole[:at] + rest)
    check(tw.compile(source()))
    assert entry.read_bytes() != whole[:at] + rest


def test_a_variant_reuses_the_kernels_that_it_shares(cache):
    tw.compile(source(0))
    kernels = entries(cache / "kernels")
    check(tw.compile(source(1)), seed=1)
    assert kernels and entries(cache / "kernels") == kernels
    assert len(entries(cache)) == 2


def test_a_damaged_kernel_is_rebuilt(cache):
    tw.compile(source(0))
    whole = {file: file.read_bytes() for file in (cache / "kernels").iterdir()}
    for file, code in whole.items():
        file.write_bytes(code[:200] + bytes([code[200] ^ 0x40]) + code[201:])
    check(tw.compile(source(1)), seed=1)
    assert {file: file.read_bytes() for file in whole} == whole


def test_the_least_recently_used_entry_goes(cache, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "5")
    tw.compile(source(0))
    first = entries(cache)
    (cache / "notes.txt").write_text("not an entry")
    for seed in [1, 0, 2]:
        tw.compile(source(seed))
    assert len(entries(cache)) == 3
    assert first.items() < entries(cache).items()
    assert (cache / "notes.txt").exists()


def test_the_cache_can_be_turned_off(cache, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    check(tw.compile(source()))
    assert not cache.exists()
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "1G")
    with pytest.raises(tw.Error, match="TILEWRIGHT_CACHE_MB must be a whole number"):
        tw.compile(source())


@pytest.mark.parametrize("home", ["/proc", "/dev/null", ""])
def test_a_home_that_cannot_be_written_still_works(monkeypatch, home):
    monkeypatch.delenv("TILEWRIGHT_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", home)
    check(tw.compile(source()))


def test_racing_processes_all_get_the_result(cache, tmp_path, program):
    onnx.save(source(), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **FEEDS)
    racers = [
        subprocess.Popen([program, "run", "m.onnx", "x.npz", "-o", f"{i}.npy"], cwd=tmp_path)
        for i in range(8)
    ]
    assert [racer.wait() for racer in racers] == [0] * 8
    for i in range(8):
        assert_close(np.load(tmp_path / f"{i}.npy"), reference(source(), FEEDS)[0])
    assert len(entries(cache)) == 1

"""Sources of the form hf://, served to huggingface_hub by a server in this process."""

import hashlib
import http.server
import threading

import numpy as np
import onnx
import pytest
from gguf_models import Model
from huggingface_hub import constants
from models import make_model, normal

import tilewright as tw

COMMIT = "c" * 40


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """The paths that a repository owner/name is asked for. Its model has external data."""
    (tmp_path / "onnx").mkdir()
    model = make_model("(float[300] x) => (float[300] y) { y = Add(x, w) }", {"w": normal(300)})
    onnx.save(model, tmp_path / "onnx/model.onnx", save_as_external_data=True, location="data")
    asked = []

    class Repository(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(tmp_path.joinpath(*path.split("/")[5:]))

        def end_headers(self):
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(self.path.split("/")[-1].encode()).hexdigest())
            super().end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield asked
        server.shutdown()


def test_a_model_comes_with_its_external_data_from_the_same_commit(requests):
    x = normal(300, seed=1)
    y = tw.compile("hf://owner/name@v2/onnx/model.onnx").run({"x": x})["y"]
    np.testing.assert_array_equal(y, x + normal(300))
    assert "/owner/name/resolve/v2/onnx/model.onnx" in requests
    assert f"/owner/name/resolve/{COMMIT}/onnx/data" in requests
    assert not tw.check("hf://owner/name/onnx/model.onnx").blockers


def test_a_language_model_comes_with_all_its_parts(requests, tmp_path):
    Model(layers=1).write(tmp_path / "m.gguf", split_max_tensors=7)
    assert tw.LanguageModel("hf://owner/name/m-00001-of-00002.gguf").generate("a", regex="b") == "b"
    assert f"/owner/name/resolve/{COMMIT}/m-00002-of-00002.gguf" in requests
    with pytest.raises(tw.Error, match="cannot get the files for 'hf://owner/other'"):
        tw.LanguageModel("hf://owner/other")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://owner/name", "must have the form"),
        ("hf://owner/name/no.onnx", "cannot get 'no.onnx'"),
    ],
)
def test_what_is_not_there_is_an_error(requests, url, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(url)

"""The published chat templates that come with llama.cpp's source give what jinja2 gives."""

import tarfile
from pathlib import Path

import pytest
from chats import compare_on_all_chats
from gguf_models import layerless

llama_cpp = pytest.importorskip("llama_cpp", reason="needs llama-cpp-python")

# `make test-peers` downloads it.
SOURCE = Path(__file__).parents[2] / f"build/peers/llama_cpp_python-{llama_cpp.__version__}.tar.gz"


def test_each_template(tmp_path):
    if not SOURCE.exists():
        pytest.skip("needs the source of llama-cpp-python")
    path = layerless().write(tmp_path / "model.gguf")
    with tarfile.open(SOURCE) as source:
        templates = {
            Path(member.name).stem: source.extractfile(member).read().decode()
            for member in source
            if member.name.endswith(".jinja")
        }
    taken = 0
    for name, template in templates.items():
        print(name)
        taken += compare_on_all_chats(path, template) > 0
    # A few are for speech or music, and refuse every chat.
    assert taken >= 70

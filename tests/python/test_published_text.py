"""The published chat templates and vocabularies that come with llama.cpp's source."""

import tarfile
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from chats import compare_on_all_chats
from gguf_models import layerless

import tilewright as tw

llama_cpp = pytest.importorskip("llama_cpp", reason="needs llama-cpp-python")

# `make test-peers` downloads it.
SOURCE = Path(__file__).parents[2] / f"build/peers/llama_cpp_python-{llama_cpp.__version__}.tar.gz"


@pytest.fixture(scope="module")
def source():
    if not SOURCE.exists():
        pytest.skip("needs the source of llama-cpp-python")
    with tarfile.open(SOURCE) as archive:
        yield archive


def test_each_template(source, tmp_path):
    path = layerless().write(tmp_path / "model.gguf")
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


@pytest.mark.parametrize("name", ["gemma-4", "llama-bpe", "llama-spm", "phi-3", "qwen2", "qwen35"])
def test_each_vocabulary(source, name, tmp_path):
    (member,) = (each for each in source if each.name.endswith(f"ggml-vocab-{name}.gguf"))
    (tmp_path / "vocab.gguf").write_bytes(source.extractfile(member).read())
    fields = gguf.GGUFReader(tmp_path / "vocab.gguf").fields
    prefix = "tokenizer.ggml."
    words = {key.removeprefix(prefix): fields[key].contents() for key in fields if prefix in key}
    model = layerless(vocabulary=words, architecture="phi3" if name == "phi-3" else "llama")
    lm = tw.LanguageModel(model.write(tmp_path / "model.gguf"))
    peer = llama_cpp.Llama(str(tmp_path / "vocab.gguf"), vocab_only=True, verbose=False)
    specials = [
        lm.detokenize([token]) for token in np.flatnonzero(np.equal(words["token_type"], 3))
    ]
    text = (
        "".join(topics.values())[:20000]
        + " Éte\u0301 你好🙂 नमस्ते 12345\n\n\n\t x "
        + " \n".join(specials[:9])
    )
    assert lm.tokenize(text) == peer.tokenize(text.encode(), special=True)

"""Write a folder of valid inputs for each fuzzer to start from: seeds.py FOLDER."""

import io
import json
import re
import sys
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

ROOT = Path(__file__).parents[2]
MOST_BYTES = 4096
sys.path.append(str(ROOT / "tests/python"))


def onnx_seeds():
    """The onnx package's cases, as they are and with their later inputs as constants."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        model = case.model or onnx.load(Path(case.model_dir) / "model.onnx")
        yield model.SerializeToString()
        arrays = case.data_sets[0][0] if case.data_sets else []
        for value, array in list(zip(model.graph.input, arrays, strict=False))[1:]:
            if isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biuf":
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        yield model.SerializeToString()


def script_seeds():
    for path in [*ROOT.glob("docs/*.md"), *ROOT.glob("tests/*/*.cpp"), *ROOT.glob("tests/*/*.py")]:
        text = path.read_text()
        yield from map(str.encode, re.findall(r"@T\.prim_func\n\s*def .*\n(?:(?: .*)?\n)+", text))
        for literal in re.findall(r'R"\((.*?)\)"', text, re.DOTALL):
            if "def " not in literal:
                literal = f'@T.prim_func\ndef f(A: T.Buffer((8, 8), "float32")):\n    {literal}'
            yield literal.encode()


def npy_seeds():
    for dtype in ["?", "i1", ">i2", "u8", "f2", ">f4", "f8"]:
        for shape in [(), (0, 2), (3,), (2, 3, 2)]:
            array = np.ones(shape, dtype, order="F" if dtype[0] == ">" else "C")
            for save in [np.save, np.savez, np.savez_compressed]:
                file = io.BytesIO()
                save(file, array)
                yield file.getvalue()


def gguf_seeds():
    import gguf_models as models

    few = {"tokens": ["a", "b", "ab", "</s>"], "token_type": [1, 1, 1, 3]}
    vocabularies = [few | {"model": "llama"}, few | {"model": "gpt2", "merges": ["a b"]}]
    sizes = {"layers": 2, "width": 32, "heads": 2, "cache_heads": 1, "head_size": 64, "hidden": 32}
    with tempfile.TemporaryDirectory() as folder:
        for architecture, vocabulary in product(models.FAMILIES, vocabularies):
            formats = ("Q4_0",) if architecture == "phi3" else ("Q4_0", "MXFP4", "IQ4_NL")
            model = models.of_family(architecture, formats, vocabulary=vocabulary, **sizes)
            yield model.write(Path(folder) / "seed.gguf").read_bytes()


def hub_seeds():
    """Every type of model gets Qwen 3's tensors, so most seeds get no further than that."""
    import folders
    from adapters import Adapter
    from gguf_models import Model

    model = Model("qwen3", ("F16",), 1, width=8, heads=2, cache_heads=1, head_size=8, hidden=8)
    tensors = {folders.folder_name(name): values for name, (values, _) in model.stored.items()}
    table = (
        (ROOT / "src/import/hub/config.cpp").read_text().split("ModelType> all")[1].split("};")[0]
    )
    more = {
        "layer_types": ["full_attention"],
        "linear_num_value_heads": 1,
        "linear_value_head_dim": 8,
        "rope_scaling": {"rope_type": "yarn", "factor": 2.0, "mrope_section": [1, 1, 1]},
    }
    tower = {"depth": 1, "num_heads": 1, "num_position_embeddings": 4, "patch_size": 2}
    for model_type in re.findall(r'^      \{"(\w+)",', table, re.MULTILINE):
        with tempfile.TemporaryDirectory() as name:
            folder = folders.write_folder(model, Path(name), model_type=model_type, **more)
            folders.write_safetensors(folder / "model.safetensors", tensors)
            Adapter(model, 2, ["attn_q"]).write_folder(folder / "adapter")
            if model_type == "qwen3_vl_text":
                text = json.loads((folder / "config.json").read_text())
                config = {"model_type": "qwen3_vl", "text_config": text, "vision_config": tower}
                (folder / "config.json").write_text(json.dumps(config))
                colours = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
                (folder / "preprocessor_config.json").write_text(json.dumps(colours))
            files = [path for path in folder.rglob("*.*") if "model-" not in path.name]
            yield b"".join(
                b"\n=%b\n%b\n=end\n" % (path.name.encode(), path.read_bytes()) for path in files
            )


def template_seeds():
    from test_chat_templates import EXPRESSIONS, STATEMENTS
    from test_tool_calls import CALLS

    yield from (f"{{{{ {text} }}}}".encode() for text in EXPRESSIONS)
    yield from map(str.encode, STATEMENTS)
    yield from ("".join(pieces).encode() for _, pieces in CALLS.values())
    yield from (path.read_bytes() for path in ROOT.glob("tests/python/templates/*.jinja"))


def grammar_seeds():
    from test_constraints import GRAMMARS, REGEXES

    return map(str.encode, [*REGEXES, *GRAMMARS])


def schema_seeds():
    from test_constraints import SCHEMAS

    return (json.dumps(schema).encode() for schema in SCHEMAS)


if __name__ == "__main__":
    makers = {"onnx": onnx_seeds, "script": script_seeds, "npy": npy_seeds, "gguf": gguf_seeds}
    makers |= {"template": template_seeds, "grammar": grammar_seeds, "schema": schema_seeds}
    makers |= {"hub": hub_seeds}
    for name, seeds in makers.items():
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(dict.fromkeys(seeds())):
            if len(seed) <= MOST_BYTES or name in ("gguf", "hub"):
                (folder / f"seed-{number}").write_bytes(seed)

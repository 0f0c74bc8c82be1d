"""Makes the GGUF files that the benchmarks measure, and quantises them with llama.cpp.

python bench/gguf_files.py FOLDER
"""

import argparse
import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

TRAINED = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}
# The sizes of Llama 3.2 1B.
SEEDED = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
}
Source = Callable[[str, tuple[int, ...]], NDArray[np.float32]]


def download_json(name: str, model: str = "smollm2") -> Any:
    return json.loads(Path(hf_hub_download(TRAINED[model], name)).read_text())


def trained_weights(model: str) -> Source:
    """Reads the bfloat16 tensors, which NumPy's reader of safetensors does not."""
    data = np.memmap(hf_hub_download(TRAINED[model], "model.safetensors"), mode="r")
    start = 8 + int(data[:8].view(np.uint64)[0])
    header = json.loads(data[8:start].tobytes())

    def read(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        begin, end = header[f"model.{name}.weight"]["data_offsets"]
        bits = np.array(data[start + begin : start + end]).view(np.uint16).astype(np.uint32) << 16
        return bits.view(np.float32).reshape(shape)

    return read


def seeded_weights() -> Source:
    random = np.random.default_rng(0)
    pool = random.standard_normal(1 << 24, np.float32) * np.float32(0.02)

    def draw(_: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if len(shape) == 1:
            return np.ones(shape, np.float32)
        return np.resize(np.roll(pool, int(random.integers(len(pool)))), shape)

    return draw


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    tokenizer, settings = download_json("tokenizer.json"), download_json("tokenizer_config.json")
    ids = tokenizer["model"]["vocab"]
    names = sorted(ids, key=ids.get)
    types = [gguf.TokenType.NORMAL] * len(names) + [gguf.TokenType.UNUSED] * (size - len(names))
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(names + [f"[PAD{i}]" for i in range(len(names), size)])
    writer.add_token_types(types)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def write_llama(path: Path, config: dict[str, Any], source: Source) -> None:
    width, hidden = config["hidden_size"], config["intermediate_size"]
    size = width // config["num_attention_heads"]
    shared = config["num_key_value_heads"] * size
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, config["vocab_size"])

    def add(name: str, original: str, *shape: int) -> None:
        tensor = source(original, shape)
        if name.endswith(("attn_q", "attn_k")):
            # GGUF's llama turns neighbouring features, where the original turns a head's halves.
            tensor = tensor.reshape(-1, 2, size // 2, width).swapaxes(1, 2).reshape(shape)
        writer.add_tensor(f"{name}.weight", tensor.astype(np.float16) if shape[1:] else tensor)

    add("token_embd", "embed_tokens", config["vocab_size"], width)
    add("output_norm", "norm", width)
    for i in range(config["num_hidden_layers"]):
        for name, original, shape in [
            ("attn_norm", "input_layernorm", [width]),
            ("attn_q", "self_attn.q_proj", [width, width]),
            ("attn_k", "self_attn.k_proj", [shared, width]),
            ("attn_v", "self_attn.v_proj", [shared, width]),
            ("attn_output", "self_attn.o_proj", [width, width]),
            ("ffn_norm", "post_attention_layernorm", [width]),
            ("ffn_gate", "mlp.gate_proj", [hidden, width]),
            ("ffn_up", "mlp.up_proj", [hidden, width]),
            ("ffn_down", "mlp.down_proj", [width, hidden]),
        ]:
            add(f"blk.{i}.{name}", f"layers.{i}.{original}", *shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def make_file(folder: Path, model: str, kind: str) -> Path:
    """`model` is a trained one or "seeded-1b", and `kind` is "F16", "Q8_0", "Q4_K_M" and so on."""
    path = folder / f"{model}-{kind}.gguf"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    if kind != "F16":
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        source = make_file(folder, model, "F16")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(draft), ctypes.byref(options)):
            raise SystemExit(f"llama.cpp could not quantise {source}")
    elif model in TRAINED:
        write_llama(draft, download_json("config.json", model), trained_weights(model))
    else:
        write_llama(draft, download_json("config.json") | SEEDED, seeded_weights())
    return draft.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["smollm2"], choices=[*TRAINED, "seeded-1b"])
    parser.add_argument("--kinds", nargs="+", default=["Q8_0", "Q4_0", "Q4_K_M"])
    arguments = parser.parse_args()
    for each_model in arguments.models:
        for each_kind in arguments.kinds:
            print(make_file(arguments.folder, each_model, each_kind))

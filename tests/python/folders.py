"""The models of gguf_models, as transformers would save them."""

import json
import struct

from gguf_models import CHATML

NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    **{f"attn_{name}": f"self_attn.{name}_proj" for name in "qkv"},
    **{f"attn_{name}_norm": f"self_attn.{name}_norm" for name in "qk"},
    **{f"ffn_{name}": f"mlp.{name}_proj" for name in ("gate", "up", "down")},
}


def folder_name(name):
    *layer, stem, kind = name.split(".")
    return (f"model.layers.{layer[1]}." if layer else "") + f"{NAMES[stem]}.{kind}"


def write_safetensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        span = [len(data), len(data) + values.nbytes]
        header[name] = {
            "dtype": f"F{8 * values.itemsize}",
            "shape": values.shape,
            "data_offsets": span,
        }
        data += values.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_folder(model, folder, **config):
    """For a qwen3, in two shards."""
    tensors = {folder_name(name): values for name, (values, _) in model.stored.items()}
    shards = {name: f"model-{index % 2}.safetensors" for index, name in enumerate(tensors)}
    for shard in set(shards.values()):
        write_safetensors(
            folder / shard, {name: tensors[name] for name in tensors if shards[name] == shard}
        )
    words = model.vocabulary
    steps = [
        {"type": "Digits", "individual_digits": True},
        {"type": "ByteLevel", "add_prefix_space": False},
    ]
    files = {
        "model.safetensors.index": {"weight_map": shards},
        "config": {
            "model_type": "qwen3",
            "max_position_embeddings": 1024,
            "hidden_size": model.width,
            "num_hidden_layers": model.layers,
            "intermediate_size": model.hidden,
            "num_attention_heads": model.heads,
            "num_key_value_heads": model.cache_heads,
            "head_dim": model.head_size,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1000,
            **config,
        },
        "tokenizer": {
            "model": {
                "type": "BPE",
                "vocab": {name: token for token, name in enumerate(words["tokens"])},
                "merges": words["merges"],
            },
            "added_tokens": [
                {"id": token, "content": words["tokens"][token], "special": kind == 3}
                for token, kind in enumerate(words["token_type"])
                if kind != 1
            ],
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        },
        "tokenizer_config": {"eos_token": "<|im_end|>", "chat_template": CHATML},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder

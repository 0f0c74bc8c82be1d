"""Export GPT-2 and whisper-tiny, with key-value caches, through both of PyTorch's exporters.

Usage: python bench/export_transformers.py FOLDER. It needs torch, transformers and onnxscript.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, EncoderDecoderCache


@dataclass
class Export:
    module: Any
    # For each input, an example and the names of its open axes.
    inputs: dict[str, tuple[Any, dict[int, str]]]
    outputs: list[str]


def to_cache(tensors: tuple[Any, ...]) -> Any:
    cache = DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def from_cache(cache: Any) -> list[Any]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_names(prefix: str, layers: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]


def wrap(model: Any, forward: Any) -> Any:
    """A module with flat tensors for its arguments and results."""
    module = type("Flat", (torch.nn.Module,), {"forward": lambda _, *tensors: forward(*tensors)})()
    module.model = model
    return module.eval()


def gpt2() -> Iterator[tuple[str, Export]]:
    model = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

    def step(ids: Any, mask: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
        out = model(
            ids, attention_mask=mask, position_ids=positions, past_key_values=to_cache(past)
        )
        return out.logits, *from_cache(out.past_key_values)

    inputs = {
        "input_ids": (torch.ones(2, 3, dtype=torch.int64), {0: "batch", 1: "length"}),
        "attention_mask": (torch.ones(2, 8, dtype=torch.int64), {0: "batch", 1: "total"}),
        "position_ids": (torch.ones(2, 3, dtype=torch.int64), {0: "batch", 1: "length"}),
    }
    for name in cache_names("past", 12):
        inputs[name] = (torch.zeros(2, 12, 5, 64), {0: "batch", 2: "past"})
    yield "gpt2", Export(wrap(model, step), inputs, ["logits", *cache_names("present", 12)])


def whisper() -> Iterator[tuple[str, Export]]:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def encode(features: Any) -> tuple[Any, ...]:
        """The keys and values that the decoder attends to, which stay the same at every step."""
        states = model.model.encoder(features).last_hidden_state
        return tuple(
            project(states).unflatten(-1, (6, 64)).transpose(1, 2)
            for layer in model.model.decoder.layers
            for project in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        )

    def decode(ids: Any, *past: Any) -> tuple[Any, ...]:
        cache = EncoderDecoderCache(to_cache(past[:8]), to_cache(past[8:]))
        # With the cache filled, the encoder's states only say that there is cross-attention.
        unused = past[8].transpose(1, 2).flatten(2)
        out = model.model.decoder(ids, encoder_hidden_states=unused, past_key_values=cache)
        return model.proj_out(out.last_hidden_state), *from_cache(cache.self_attention_cache)

    inputs = {"input_features": (torch.zeros(2, 80, 3000), {0: "batch"})}
    yield "whisper_encoder", Export(wrap(model, encode), inputs, cache_names("cross", 4))
    inputs = {"input_ids": (torch.ones(2, 3, dtype=torch.int64), {0: "batch", 1: "length"})}
    for name in cache_names("past", 4):
        inputs[name] = (torch.zeros(2, 6, 5, 64), {0: "batch", 2: "past"})
    for name in cache_names("cross", 4):
        inputs[name] = (torch.zeros(2, 6, 1500, 64), {0: "batch"})
    outputs = ["logits", *cache_names("present", 4)]
    yield "whisper_decoder", Export(wrap(model, decode), inputs, outputs)


def write(export: Export, path: Path, *, dynamo: bool) -> None:
    axes = {name: open_axes for name, (_, open_axes) in export.inputs.items()}
    sizes: dict[str, Any] = (
        {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes}
    )
    torch.onnx.export(
        export.module,
        tuple(example for example, _ in export.inputs.values()),
        path,
        input_names=list(export.inputs),
        output_names=export.outputs,
        dynamo=dynamo,
        **sizes,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for family in (whisper, gpt2):
        for name, export in family():
            for exporter in ("script", "dynamo"):
                path = folder / f"{name}_{exporter}.onnx"
                if not path.exists():
                    with torch.no_grad():
                        write(export, path, dynamo=exporter == "dynamo")


if __name__ == "__main__":
    main()

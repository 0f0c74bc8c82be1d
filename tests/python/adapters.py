"""Seeded LoRA adapters for the models of gguf_models."""

import copy
import json

import numpy as np
from folders import folder_name, write_safetensors
from gguf_models import Type, write_gguf

ALPHA = 6.0


class Adapter:
    def __init__(self, model, rank, layers):
        random = np.random.default_rng(rank)
        self.model, self.factors = model, {}
        for name, weights in model.weights.items():
            if name.split(".")[-2] in layers:
                outputs, inputs = weights.shape
                a = random.standard_normal((rank, inputs), np.float32) / np.float32(inputs**0.5)
                self.factors[name] = a, random.standard_normal((outputs, rank), np.float32) / 16

    def merged(self):
        model = copy.deepcopy(self.model)
        for name, (a, b) in self.factors.items():
            model.weights[name] += ALPHA / len(a) * b @ a
        return model

    def write_gguf(self, path):
        keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": ALPHA}
        tensors = {
            f"{name}.lora_{part}": (values, Type.F32)
            for name, both in self.factors.items()
            for part, values in zip("ab", both, strict=True)
        }
        return write_gguf(path, self.model.architecture, keys, tensors)

    def write_folder(self, folder, **config):
        """As PEFT saves one for a llama, whose heads have the halves of each pair apart."""
        tensors = {}
        for name, (a, b) in self.factors.items():
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                b = (
                    b.reshape(-1, self.model.head_size // 2, 2, len(a))
                    .swapaxes(1, 2)
                    .reshape(b.shape)
                )
            stem = "base_model.model." + folder_name(name).removesuffix("weight")
            tensors |= {stem + "lora_A.weight": a, stem + "lora_B.weight": b}
        folder.mkdir()
        write_safetensors(folder / "adapter_model.safetensors", tensors)
        config = {"peft_type": "LORA", "lora_alpha": ALPHA} | config
        (folder / "adapter_config.json").write_text(json.dumps(config))
        return folder

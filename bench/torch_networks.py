"""The networks of torch_compile.py, with seeded weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
import transformers

TOKENS = 128


class Network(NamedTuple):
    make: Callable[[], Any]
    # From the size of a batch, the inputs and the labels.
    batch: Callable[[int], tuple[Any, Any]]
    training_batch: int


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Any) -> Any:
        return self.model(tokens).logits


def vision(name: str, training_batch: int = 8) -> Network:
    def batch(size: int) -> tuple[Any, Any]:
        return torch.randn(size, 3, 224, 224), torch.randint(1000, (size,))

    return Network(lambda: torchvision.models.get_model(name), batch, training_batch)


def language(kind: str, is_causal: bool, **settings: Any) -> Network:
    def make() -> Any:
        config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
        auto = (
            transformers.AutoModelForCausalLM
            if is_causal
            else transformers.AutoModelForSequenceClassification
        )
        return Logits(auto.from_config(config))

    def batch(size: int) -> tuple[Any, Any]:
        tokens = torch.randint(5, 30000, (size, TOKENS))
        return tokens, tokens.roll(-1) if is_causal else tokens[:, 0] % 2

    return Network(make, batch, 4)


SMALL_LLAMA = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 12,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 32000,
}
NETWORKS = {
    "resnet18": vision("resnet18"),
    "mobilenet_v3_large": vision("mobilenet_v3_large"),
    "vit_b_16": vision("vit_b_16", 2),
    "bert": language("bert", False),
    "gpt2": language("gpt2", True),
    "llama": language("llama", True, **SMALL_LLAMA),
}


def network(name: str) -> Network:
    """One of those above, or any other classifier of torchvision."""
    if name in NETWORKS:
        return NETWORKS[name]
    return vision(name) if name in torchvision.models.list_models() else language(name, False)

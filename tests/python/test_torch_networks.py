"""Whole networks under torch.compile, and the example that trains one."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")
transformers = pytest.importorskip("transformers", reason="needs transformers")
from pytorch_cases import assert_near, compiled, nothing_left_to_pytorch  # noqa: E402

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_digits.py"
SMALL = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 99}


def vision(make):
    return make(), torch.randn(2, 3, 64, 64)


def language(kind, **settings):
    config = transformers.AutoConfig.for_model(kind, use_cache=False, **SMALL, **settings)
    return transformers.AutoModel.from_config(config), torch.randint(3, 99, (2, 21))


def vision_transformer():
    model = torchvision.models.VisionTransformer(64, 16, 2, 4, 48, 96, num_classes=7)
    # It starts as zeros, which would hide all the rest.
    torch.nn.init.normal_(model.heads.head.weight)
    return model


NETWORKS = {
    "resnet": lambda: vision(torchvision.models.resnet18),
    "mobilenet": lambda: vision(torchvision.models.mobilenet_v3_small),
    "vit": lambda: vision(vision_transformer),
    "bert": lambda: language("bert", intermediate_size=96),
    "gpt2": lambda: language("gpt2"),
    "llama": lambda: language("llama", intermediate_size=96, num_key_value_heads=2),
}


def outcome(run, model, inputs):
    """The result, and all gradients as one vector. Dropout is off."""
    result = run(inputs)
    result = getattr(result, "last_hidden_state", result)
    mix = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    gradients = torch.autograd.grad(result, [*model.parameters()], mix, materialize_grads=True)
    return [result, torch.cat([each.flatten() for each in gradients])]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_compiles_whole(name):
    torch.manual_seed(0)
    model, inputs = NETWORKS[name]()
    with nothing_left_to_pytorch():
        got = outcome(compiled(model.eval()), model, inputs)
        assert_near(got, outcome(model, model, inputs), 1e-4)
        assert outcome(compiled(model.train()), model, inputs)[1].isfinite().all()


def test_training_ends_with_the_same_weights():
    pytest.importorskip("sklearn", reason="the digits are scikit-learn's")
    pytest.importorskip("tqdm", reason="the example shows its progress")
    ways = [["--threads", n] for n in "123"] + [["--target", "x86-64-v3"]]
    (line,) = {
        subprocess.check_output([sys.executable, EXAMPLE, "--epochs", "3", *way], text=True)
        for way in ways
    }
    assert float(re.match(r"accuracy ([\d.]+)%", line)[1]) >= 97

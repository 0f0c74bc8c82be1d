"""Trains a small convolutional network on scikit-learn's digits, and prints a hash of its weights.

The hash is the same on any number of threads, and for any x86 target. It needs PyTorch,
scikit-learn and tqdm.
"""

import argparse
import hashlib
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from tqdm import trange

TRAINING_IMAGES = 1408
BATCH = 32


def make_network(random: np.random.Generator) -> Any:
    network = nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, padding=1),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(64 * 4 * 4, 10),
    )
    # Whole numbers, scaled once: PyTorch's own random floats can differ from CPU to CPU.
    with torch.no_grad():
        for layer in network:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                steps = random.integers(-1000, 1001, layer.weight.shape)
                layer.weight.copy_(
                    torch.from_numpy(steps / (1000 * np.sqrt(layer.weight[0].numel())))
                )
                layer.bias.zero_()
    return network


def train(epochs: int, target: str) -> tuple[float, str]:
    """Returns the accuracy on images that it has not seen, and the hash."""
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    digits = load_digits()
    order = random.permutation(len(digits.target))
    images = torch.from_numpy(digits.images[order, None] / 16).float()
    labels = torch.from_numpy(digits.target[order])
    network = make_network(random)
    optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3)

    # All arithmetic must be compiled: the network, the loss and the step.
    compiled = torch.compile(backend="tilewright", options={"target": target})

    def loss_of(images: Any, labels: Any) -> Any:
        return nn.functional.cross_entropy(network(images), labels)

    find_loss, step = compiled(loss_of), compiled(optimiser.step)
    for _ in (progress := trange(epochs, desc="epochs")):
        for batch in random.permutation(TRAINING_IMAGES).reshape(-1, BATCH):
            optimiser.zero_grad()
            loss = find_loss(images[batch], labels[batch])
            loss.backward()
            step()
        progress.set_postfix(loss=f"{loss.item():.4f}")

    with torch.no_grad():
        guesses = compiled(network.eval())(images[TRAINING_IMAGES:]).argmax(1)
    weights = b"".join(each.numpy().tobytes() for each in network.state_dict().values())
    accuracy = (guesses == labels[TRAINING_IMAGES:]).float().mean().item()
    return accuracy, hashlib.sha256(weights).hexdigest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--target", default="cpu")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    accuracy, digest = train(args.epochs, args.target)
    print(f"accuracy {accuracy:.1%}, weights {digest[:16]}")

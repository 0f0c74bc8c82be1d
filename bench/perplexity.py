"""A model from the hub, quantised as it loads, against transformers in float32.

python bench/perplexity.py OWNER/NAME... [--schemes q8_0 q4_k]
"""

import argparse
import time
from pydoc_data.topics import topics

import numpy as np
import tokenizers
import torch
import transformers
from numpy.typing import NDArray

import tilewright as tw

STRETCH = 512
MANUAL = "\n".join(topics.values())


def mean_loss(logits: NDArray[np.float32], tokens: list[int]) -> float:
    return float(
        torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(tokens[1:]))
    )


def compare(name: str, schemes: list[str]) -> None:
    """On four stretches of Python's own reference manual."""
    tokens = transformers.AutoTokenizer.from_pretrained(name).encode(MANUAL)
    stretches = [tokens[first : first + STRETCH] for first in range(0, 40000, 10000)]
    peer = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        losses = [mean_loss(peer(torch.tensor([own])).logits[0].numpy(), own) for own in stretches]
    theirs = np.exp(np.mean(losses))
    # transformers rebuilds some tokenisers by their class, where we follow the file.
    as_in_file = tokenizers.Tokenizer.from_pretrained(name).encode(MANUAL).ids
    for scheme in schemes:
        start = time.perf_counter()
        lm = tw.LanguageModel(f"hf://{name}", quantize=scheme)
        seconds = time.perf_counter() - start
        losses = []
        for own in stretches:
            session = lm.session()
            losses.append(mean_loss(np.stack([session.feed([token]) for token in own]), own))
        ours = np.exp(np.mean(losses))
        print(
            f"{name}, {scheme}: perplexity {ours:.3f} against {theirs:.3f} "
            f"({ours / theirs - 1:+.2%}); loaded in {seconds:.1f} s; "
            f"the same tokens: {lm.tokenize(MANUAL) == as_in_file}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--schemes", nargs="+", default=["q8_0", "q4_k"])
    arguments = parser.parse_args()
    for each in arguments.names:
        compare(each, arguments.schemes)

"""Find the sentences that are nearest in meaning to a question, with all-MiniLM-L6-v2.

pip install huggingface_hub "tokenizers>=1"
python examples/sentence_search.py "What should I cook?" [FILE with one sentence a line]
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tilewright as tw

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The night train to Vienna leaves from platform nine.",
    "Fry the onions slowly, then add the rice and the stock.",
    "A compiler turns source code into machine instructions.",
    "Heavy rain is expected along the coast tomorrow.",
    "The goalkeeper saved a penalty in the last minute.",
]

parser = argparse.ArgumentParser(description="Search sentences by meaning.")
parser.add_argument("question")
parser.add_argument("file", nargs="?", type=Path)
args = parser.parse_args()
sentences = args.file.read_text().splitlines() if args.file else SENTENCES

recipe = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
recipe.padding = None
tokenizer = recipe.compile()
model = tw.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))


def embed(text: str) -> np.ndarray:
    # One compilation serves every length, so nothing is padded.
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    mean = model.run(feeds)["last_hidden_state"][0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


question = embed(args.question)
for score, sentence in sorted(((embed(s) @ question, s) for s in sentences), reverse=True)[:3]:
    print(f"{score:5.2f}  {sentence}")

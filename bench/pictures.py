"""A model from the hub describes photographs, in turns with transformers in float32.

python bench/pictures.py [OWNER/NAME] [--pictures FILE...]
"""

import argparse
import time
from importlib.resources import files

import torch
import transformers

import tilewright as tw

TOKENS = 60


def compare(name: str, pictures: list[str]) -> None:
    lm = tw.LanguageModel(f"hf://{name}")
    processor = transformers.AutoProcessor.from_pretrained(name)
    peer = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
    for path in pictures:
        parts = [
            {"type": "image", "path": path},
            {"type": "text", "text": "Describe this photograph."},
        ]
        messages = [{"role": "user", "content": parts}]
        start = time.perf_counter()
        ours = lm.chat(messages, max_tokens=TOKENS)
        middle = time.perf_counter()
        inputs = processor.apply_chat_template(
            messages,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        tokens = peer.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
        theirs = processor.decode(
            tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
        print(
            f"{path}: {middle - start:.1f} s against {time.perf_counter() - middle:.1f} s\n{ours}"
        )
        print("The same as transformers" if ours == theirs else f"But transformers says:\n{theirs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--pictures", nargs="+", help="by default, scikit-learn's two")
    arguments = parser.parse_args()
    compare(
        arguments.name,
        arguments.pictures
        or [str(files("sklearn.datasets.images") / name) for name in ("china.jpg", "flower.jpg")],
    )

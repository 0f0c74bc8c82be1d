"""A small seeded SmolVLM, and what it computes in NumPy and Pillow."""

import copy
import io

import numpy as np
from gguf_models import Model, Type, byte_vocabulary, gelu, write_gguf
from PIL import Image

TILE, PATCH, WIDTH, HEADS, HIDDEN = 32, 8, 32, 2, 64
MARKS = ["<image>", "<fake_token_around_image>", "<global-img>"]
# Like the published one, it would drop a message that is a string.
TEMPLATE = (
    "{% for turn in messages %}{% for part in turn.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %};{% endfor %}"
)


def painting(width, height):
    coarse = np.random.default_rng(width).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height))


def file_of(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def decoder():
    words = byte_vocabulary()
    words["tokens"] += MARKS
    words["token_type"] += [3] * len(MARKS)
    return Model(layers=1, width=64, hidden=64, heads=2, vocabulary=words, template=TEMPLATE)


class Tower:
    def __init__(self, width):
        self.width, self.weights = width, {}
        random = np.random.default_rng(3)
        layers = {f"v.blk.0.attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        layers |= dict.fromkeys(("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"), (WIDTH,))
        layers |= {"v.blk.0.ffn_up": (HIDDEN, WIDTH), "v.blk.0.ffn_down": (WIDTH, HIDDEN)}
        layers |= {"v.patch_embd": (WIDTH, 3, PATCH, PATCH), "mm.model.fc": (width, 4 * WIDTH)}
        for name, shape in layers.items():
            self.weights[f"{name}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            self.weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
        self.weights["v.position_embd.weight"] = random.normal(0, 1, (16, WIDTH))

    def write(self, path, **changes):
        keys = {
            "image_size": TILE,
            "preproc_image_size": 2 * TILE,
            "patch_size": PATCH,
            "projector.scale_factor": 2,
            "embedding_length": WIDTH,
            "feed_forward_length": HIDDEN,
            "projection_dim": self.width,
            "block_count": 1,
            "attention.head_count": HEADS,
            "attention.layer_norm_epsilon": 1e-6,
            "image_mean": [0.5, 0.4, 0.3],
            "image_std": [0.5] * 3,
        }
        values = {f"clip.vision.{key}": value for key, value in (keys | changes).items()}
        tensors = {name: (each.astype(np.float32), Type.F32) for name, each in self.weights.items()}
        return write_gguf(path, "clip", values | {"clip.projector_type": "idefics3"}, tensors)

    def linear(self, x, name):
        return (
            x @ self.weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T
            + self.weights[f"{name}.bias"]
        )

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def features(self, tile):
        x = (np.asarray(tile) / 255 - [0.5, 0.4, 0.3]) / 0.5
        x = x.reshape(4, PATCH, 4, PATCH, 3).transpose(0, 2, 4, 1, 3).reshape(16, -1)
        x = self.linear(x, "v.patch_embd") + self.weights["v.position_embd.weight"]
        y = self.norm(x, "v.blk.0.ln1")
        q, k, v = (self.linear(y, f"v.blk.0.attn_{name}").reshape(16, HEADS, -1) for name in "qkv")
        scores = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(WIDTH / HEADS))
        y = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), v)
        x = x + self.linear(y.reshape(16, -1), "v.blk.0.attn_out")
        x = x + self.linear(
            gelu(self.linear(self.norm(x, "v.blk.0.ln2"), "v.blk.0.ffn_up")), "v.blk.0.ffn_down"
        )
        cells = self.norm(x, "v.post_ln").reshape(2, 2, 2, 2, -1).swapaxes(1, 2).reshape(4, -1)
        return self.linear(cells, "mm.model.fc")

    def logits(self, model, tokens, tiles):
        """Of the token after these, of which each "<image>" stands for a cell of a tile."""
        features = np.concatenate([self.features(tile) for tile in tiles])
        tokens, model = np.array(tokens), copy.deepcopy(model)
        tokens[tokens == model.size - len(MARKS)] = model.size + np.arange(len(features))
        model.weights["token_embd.weight"] = np.concatenate(
            [model.weights["token_embd.weight"], features]
        )
        return model.logits(tokens)[-1]

"""Small seeded GGUF models, and what they compute in NumPy."""

import math
from dataclasses import dataclass, field

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

FLOATS = ["F32", "F16", "BF16"]
# Where a block has its float16 factors, and about how large they must be for weights near one.
QUANTIZED = {
    "Q8_0": {0: 1 / 74},
    "Q4_0": {0: 1 / 4.6},
    "Q4_1": {0: 1 / 4.6, 2: -7.5 / 4.6},
    "Q5_0": {0: 1 / 9},
    "Q5_1": {0: 1 / 9, 2: -15.5 / 9},
    "Q2_K": {80: 1 / 11, 82: 1.5 / 11},
    "Q3_K": {108: 1 / 43},
    "Q4_K": {0: 1 / 250, 2: 7.5 / 250},
    "Q5_K": {0: 1 / 500, 2: 15.5 / 500},
    "Q6_K": {208: 1 / 1400},
    "IQ4_NL": {0: 1 / 68},
    "IQ4_XS": {0: 1 / 1250},
    "MXFP4": {},
}
FORMATS = FLOATS + list(QUANTIZED)
CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)
# The key-value cache is float16, and inputs to quantised weights have eight bits.
FLOAT_ERROR = 2e-3
QUANTIZED_ERROR = 4e-2
CONTROLS = ["<|im_start|>", "<|im_end|>", "<|bos|>"]


def random_matrix(random, kind, rows, depth):
    """The stored bytes, and the weights that the gguf package reads from them."""
    if kind in FLOATS:
        weights = random.standard_normal((rows, depth), np.float32) / np.float32(depth**0.5)
        stored = gguf.quantize(weights, Type[kind])
    else:
        block, size = gguf.GGML_QUANT_SIZES[Type[kind]]
        blocks = random.integers(0, 256, (rows, depth // block, size), np.uint8)
        spread = random.uniform(0.5, 1.5, (rows, depth // block, 1)) / depth**0.5
        for at, factor in QUANTIZED[kind].items():
            blocks[..., at : at + 2] = (spread * factor).astype(np.float16).view(np.uint8)
        if kind == "MXFP4":
            blocks[..., :1] = np.round(128 + np.log2(spread / 6))
        stored = blocks.reshape(rows, -1)
    return stored, gguf.dequantize(stored, Type[kind]).astype(np.float64)


def byte_vocabulary(merges=("t h", "th e", "Ġ the", "Ġ Ġ", "1 2", "Ã ©")):
    """The 256 letters of byte-level BPE in the order of their bytes, then merged ones."""
    hidden = [*range(33), *range(127, 161), 173]
    letters = [chr(256 + hidden.index(b)) if b in hidden else chr(b) for b in range(256)]
    names = letters + [merge.replace(" ", "") for merge in merges]
    return {
        "model": "gpt2",
        "pre": "smollm",
        "tokens": names + CONTROLS + ["<think>"],
        "token_type": [1] * len(names) + [3] * len(CONTROLS) + [4],
        "merges": list(merges),
        "eos_token_id": len(names) + 1,
        "bos_token_id": len(names) + 2,
    }


def sentencepiece_vocabulary():
    pieces = ["▁t", "he", "▁the", "th", "▁▁", "▁", "t", "h", "e", "é"]
    return {
        "model": "llama",
        "tokens": ["<unk>", "<s>", "</s>"] + [f"<0x{b:02X}>" for b in range(256)] + pieces,
        "token_type": [2, 3, 3] + [6] * 256 + [1] * len(pieces),
        "scores": [0.0] * 259 + [-float(i) for i in range(len(pieces))],
    }


def write_gguf(path, architecture, values, tensors, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in values.items():
        if type(value) is int:
            writer.add_uint32(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, (stored, kind) in tensors.items():
        writer.add_tensor(name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@dataclass
class Model:
    """The matrices take the formats in turn. `keys` follow the architecture's name."""

    architecture: str = "llama"
    formats: tuple = ("F32",)
    layers: int = 2
    keys: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)
    vocabulary: dict = field(default_factory=byte_vocabulary)
    template: str = CHATML
    width: int = 256
    heads: int = 4
    cache_heads: int = 2
    head_size: int = 64
    hidden: int = 512
    tied: bool = False
    experts: int = 0

    def __post_init__(self):
        self.random = np.random.default_rng(8)
        self.stored, self.weights = {}, {}
        self.size = len(self.vocabulary["tokens"])
        self.is_lfm2 = self.architecture.startswith("lfm2")
        self.add_matrix("token_embd", self.size, self.width)
        self.is_gemma = self.architecture.startswith("gemma")
        is_renamed = self.architecture.startswith(("gpt-oss", "qwen35"))
        self.second_norm = "post_attention_norm" if is_renamed else "ffn_norm"
        self.final_norm = "token_embd_norm" if self.is_lfm2 else "output_norm"
        self.add_vector(f"{self.final_norm}.weight", self.width, 1)
        if not self.tied:
            self.add_matrix("output", self.size, self.width)
        for layer in range(self.layers):
            self.add_layer(f"blk.{layer}.", self.convolves(layer))
        for name, values in self.extra.items():
            self.add_floats(name, values)

    def convolves(self, layer):
        return self.is_lfm2 and layer % 2 == 0

    def add_floats(self, name, values):
        self.weights[name] = np.asarray(values, np.float32)
        self.stored[name] = (self.weights[name], Type.F32)

    def add_vector(self, name, shape, mean):
        self.add_floats(name, self.random.normal(mean, 0.3, shape))

    def add_matrix(self, name, rows, depth, stack=()):
        count = sum(weights.ndim >= 2 for weights in self.weights.values())
        kind = self.formats[count % len(self.formats)]
        stored, weights = random_matrix(self.random, kind, math.prod(stack) * rows, depth)
        self.weights[f"{name}.weight"] = weights.reshape(*stack, rows, depth)
        self.stored[f"{name}.weight"] = (stored.reshape(*stack, rows, -1), Type[kind])

    def fuse(self, name, parts):
        stored = [self.stored.pop(f"{part}.weight") for part in parts]
        self.stored[f"{name}.weight"] = (np.concatenate([rows for rows, _ in stored]), stored[0][1])

    def add_feed_forward(self, prefix, suffix="", stack=()):
        self.add_matrix(f"{prefix}ffn_gate{suffix}", self.hidden, self.width, stack)
        self.add_matrix(f"{prefix}ffn_up{suffix}", self.hidden, self.width, stack)
        self.add_matrix(f"{prefix}ffn_down{suffix}", self.width, self.hidden, stack)

    def add_experts(self, prefix):
        router = self.random.normal(0, self.width**-0.5, (self.experts, self.width))
        self.add_floats(prefix + "ffn_gate_inp.weight", router)
        self.add_feed_forward(prefix, "_exps", (self.experts,))
        if self.architecture == "gpt-oss":
            self.add_vector(prefix + "ffn_gate_inp.bias", self.experts, 0)
            for name, size in [("gate", self.hidden), ("up", self.hidden), ("down", self.width)]:
                # Some reach the clamp.
                self.add_floats(
                    f"{prefix}ffn_{name}_exps.bias", self.random.normal(0, 3, (self.experts, size))
                )
            self.add_vector(prefix + "attn_sinks.weight", self.heads, 2)
            self.add_vector(prefix + "attn_output.bias", self.width, 0)
        if self.is_lfm2:
            self.add_vector(prefix + "exp_probs_b.bias", self.experts, 0)
        if "expert_shared_feed_forward_length" in self.keys:
            self.add_feed_forward(prefix, "_shexp")

    def add_recurrence(self, prefix):
        self.add_matrix(prefix + "shortconv.in_proj", 3 * self.width, self.width)
        self.add_matrix(prefix + "shortconv.out_proj", self.width, self.width)
        self.add_vector(prefix + "shortconv.conv.weight", (self.width, 3), 0)

    def add_layer(self, prefix, convolves):
        width, size = self.width, self.head_size
        after = ["post_attention_norm", "post_ffw_norm"] if self.is_gemma else []
        for name in ("attn_norm", self.second_norm, *after):
            self.add_vector(f"{prefix}{name}.weight", width, 1)
        if self.experts:
            self.add_experts(prefix)
        else:
            self.add_feed_forward(prefix)
        if convolves:
            self.add_recurrence(prefix)
            return
        for name, heads in [("q", self.heads), ("k", self.cache_heads), ("v", self.cache_heads)]:
            self.add_matrix(f"{prefix}attn_{name}", heads * size, width)
            if self.architecture == "qwen2":
                self.add_vector(f"{prefix}attn_{name}.bias", heads * size, 0)
            if self.architecture.startswith(("qwen3", "lfm2", "gemma")) and name != "v":
                self.add_vector(f"{prefix}attn_{name}_norm.weight", size, 1)
        self.add_matrix(prefix + "attn_output", width, self.heads * size)
        if self.architecture == "phi3":
            self.fuse(prefix + "attn_qkv", [f"{prefix}attn_{name}" for name in "qkv"])
            self.fuse(prefix + "ffn_up", [prefix + "ffn_gate", prefix + "ffn_up"])

    def settings(self):
        shared = [0 if self.convolves(i) else self.cache_heads for i in range(self.layers)]
        return {
            "context_length": 1024,
            "embedding_length": self.width,
            "block_count": self.layers,
            "feed_forward_length": self.hidden,
            "attention.head_count": self.heads,
            "attention.head_count_kv": shared if self.is_lfm2 else self.cache_heads,
            "attention.key_length": self.head_size,
            "attention.value_length": self.head_size,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.freq_base": 1000.0,
            **({"shortconv.l_cache": 3} if self.is_lfm2 else {}),
            **({"expert_count": self.experts, "expert_used_count": 3} if self.experts else {}),
            **self.keys,
        }

    def write(self, path, **options):
        values = {f"{self.architecture}.{key}": value for key, value in self.settings().items()}
        values |= {f"tokenizer.ggml.{key}": value for key, value in self.vocabulary.items()}
        values |= {"tokenizer.chat_template": self.template, **self.metadata}
        return write_gguf(path, self.architecture, values, self.stored, **options)

    # What it computes, in float64 and with no rounding of inputs.

    def norm(self, x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * self.weights[f"{name}.weight"]

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights.get(f"{name}.bias", 0)

    def window(self, layer):
        period = self.keys.get("attention.sliding_window_pattern", math.inf)
        return self.keys.get("attention.sliding_window") if (layer + 1) % period else None

    def turn(self, x, layer):
        """RoPE on (tokens, heads, features), as a product of complex numbers."""
        keys = self.settings()
        if not keys.get("rope.scaling.finetuned", True) or (self.architecture, layer) == (
            "smollm3",
            3,
        ):
            return x
        half = keys.get("rope.dimension_count", self.head_size) // 2
        x, rest = np.split(x, [2 * half], -1)
        base, stretch = keys["rope.freq_base"], keys.get("rope.scaling.factor", 1)
        if self.is_gemma and self.window(layer):
            base, stretch = 10000, 1
        divisors = self.weights.get("rope_freqs.weight", self.extra.get("rope_factors_long.weight"))
        speeds = base ** (-np.arange(half) / half) / (1 if divisors is None else divisors)
        share, magnitude = 1, keys.get("rope.scaling.attn_factor", 1)
        if keys.get("rope.scaling.type") == "yarn":
            turns = keys["rope.scaling.original_context_length"] / (2 * np.pi)
            low, high = half * np.log([turns / 32, turns]) / np.log(base)
            share = np.interp(np.arange(half), [max(np.floor(low), 0), np.ceil(high)], [0, 1])
            magnitude *= 1 + 0.1 * np.log(stretch)
            magnitude /= 1 + 0.1 * np.log(stretch) * keys.get("rope.scaling.yarn_log_multiplier", 0)
        angles = np.arange(len(x))[:, None, None] * speeds * (1 - share + share / stretch)
        neighbours = self.architecture.startswith(("llama", "granite", "mistral3", "smollm3"))
        z = x[..., ::2] + 1j * x[..., 1::2] if neighbours else x[..., :half] + 1j * x[..., half:]
        z = z * magnitude * np.exp(1j * angles)
        return np.concatenate([z.real, z.imag, rest], -1)

    def attend(self, x, prefix, layer, gates=1):
        def heads(name):
            y = self.linear(x, f"{prefix}attn_{name}").reshape(len(x), -1, self.head_size)
            if f"{prefix}attn_{name}_norm.weight" in self.weights:
                y = self.norm(y, f"{prefix}attn_{name}_norm")
            return np.repeat(y, self.heads // y.shape[1], 1)

        scores = np.einsum(
            "qhd,khd->hqk", self.turn(heads("q"), layer), self.turn(heads("k"), layer)
        )
        if growth := self.keys.get("attention.temperature_scale"):
            contexts = np.arange(len(x)) // self.keys["rope.scaling.original_context_length"] + 1
            scores *= 1 + growth * np.log(contexts)[:, None]
        scores = np.tril(np.exp(scores * self.keys.get("attention.scale", self.head_size**-0.5)))
        scores = np.triu(scores, 1 - (self.window(layer) or len(x)))
        sinks = np.exp(self.weights.get(prefix + "attn_sinks.weight", [-np.inf]))[:, None, None]
        mixed = np.einsum(
            "hqk,khd->qhd", scores / (scores.sum(-1, keepdims=True) + sinks), heads("v")
        )
        return self.linear(mixed.reshape(len(x), -1) * gates, prefix + "attn_output")

    def convolve(self, x, prefix):
        before, after, inputs = np.split(self.linear(x, prefix + "shortconv.in_proj"), 3, -1)
        mixed = causal_convolution(before * inputs, self.weights[prefix + "shortconv.conv.weight"])
        return self.linear(after * mixed, prefix + "shortconv.out_proj")

    def gated(self, x, prefix, suffix="", expert=...):
        names = (f"{prefix}ffn_{name}{suffix}.weight" for name in ("gate", "up", "down"))
        gate, up, down = (self.weights[name][expert].T for name in names)
        if self.architecture == "gpt-oss":
            biases = [
                self.weights[f"{prefix}ffn_{name}_exps.bias"][expert]
                for name in ("gate", "up", "down")
            ]
            y = np.minimum(x @ gate + biases[0], 7)
            y *= (np.clip(x @ up + biases[1], -7, 7) + 1) / (1 + np.exp(-1.702 * y))
            return y @ down + biases[2]
        y = x @ gate
        y = gelu(y) if self.is_gemma else y / (1 + np.exp(-y))
        return (y * (x @ up)) @ down

    def mix_experts(self, x, prefix, routed=None):
        scores = np.exp(self.linear(x if routed is None else routed, prefix + "ffn_gate_inp"))
        scores /= 1 + scores if self.is_lfm2 else scores.sum(-1, keepdims=True)
        ranked = scores + self.weights.get(prefix + "exp_probs_b.bias", 0)
        shares = scores * (ranked >= np.sort(ranked)[:, [-self.settings()["expert_used_count"]]])
        shares /= shares.sum(-1, keepdims=True)
        shares *= self.weights.get(prefix + "ffn_down_exps.scale", 1)
        y = sum(shares[:, [e]] * self.gated(x, prefix, "_exps", e) for e in range(self.experts))
        if "expert_shared_feed_forward_length" not in self.keys:
            return y
        gate = self.weights.get(prefix + "ffn_gate_inp_shexp.weight")
        return y + self.gated(x, prefix, "_shexp") * (
            1 if gate is None else sigmoid(x @ gate)[:, None]
        )

    def states(self, tokens):
        def add(y, name):
            y = self.norm(y, prefix + name) if self.is_gemma else y
            return x + self.keys.get("residual_scale", 1) * y

        scale = self.width**0.5 if self.is_gemma else 1
        x = self.weights["token_embd.weight"][tokens] * self.keys.get("embedding_scale", scale)
        for layer in range(self.layers):
            prefix = f"blk.{layer}."
            y = self.norm(x, prefix + "attn_norm")
            y = self.convolve(y, prefix) if self.convolves(layer) else self.attend(y, prefix, layer)
            x = add(y, "post_attention_norm")
            y = self.norm(x, prefix + self.second_norm)
            x = add((self.mix_experts if self.experts else self.gated)(y, prefix), "post_ffw_norm")
        return self.norm(x, self.final_norm)

    def logits(self, tokens):
        head = "token_embd" if self.tied else "output"
        logits = self.linear(self.states(tokens), head) / self.keys.get("logit_scale", 1)
        cap = self.keys.get("final_logit_softcapping")
        return cap * np.tanh(logits / cap) if cap else logits

    def text(self, count):
        return np.random.default_rng(count).integers(0, self.size, count).tolist()


class Gemma4(Model):
    """Layers take turns with a window and without. The last two share the caches of the first."""

    NEAR_SIZE, OWN_SIZE = 32, 32

    def __post_init__(self):
        self.keys = self.keys | {
            "attention.sliding_window_pattern": [True, False] * 2,
            "attention.shared_kv_layers": 2,
            "attention.key_length_swa": self.NEAR_SIZE,
            "attention.value_length_swa": self.NEAR_SIZE,
            "rope.dimension_count_swa": self.NEAR_SIZE,
            "embedding_length_per_layer_input": self.OWN_SIZE,
        }
        self.layers, self.far_size = 4, self.head_size
        super().__post_init__()
        self.add_matrix("per_layer_token_embd", self.size, 4 * self.OWN_SIZE)
        self.add_matrix("per_layer_model_proj", 4 * self.OWN_SIZE, self.width)
        self.add_vector("per_layer_proj_norm.weight", self.OWN_SIZE, 1)

    def window(self, layer):
        return None if layer % 2 else self.keys["attention.sliding_window"]

    def add_layer(self, prefix, convolves):
        self.head_size = self.NEAR_SIZE if self.window(int(prefix[4])) else self.far_size
        super().add_layer(prefix, convolves)
        # Its scores have no other scale.
        self.add_floats(
            prefix + "attn_q_norm.weight", self.weights[prefix + "attn_q_norm.weight"] / 8
        )
        if prefix == "blk.1.":
            del self.stored[prefix + "attn_v.weight"], self.weights[prefix + "attn_v.weight"]
        self.add_matrix(prefix + "inp_gate", self.OWN_SIZE, self.width)
        self.add_matrix(prefix + "proj", self.width, self.OWN_SIZE)
        self.add_vector(prefix + "post_norm.weight", self.width, 1)
        self.add_floats(prefix + "layer_output_scale.weight", [0.8])
        if self.experts:
            self.add_feed_forward(prefix)
            for name in ("pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"):
                self.add_vector(f"{prefix}{name}.weight", self.width, 1)
            self.add_vector(prefix + "ffn_gate_inp.scale", self.width, self.width**0.5)
            self.add_vector(prefix + "ffn_down_exps.scale", self.experts, 1)

    def feed_forward(self, x, prefix):
        y = self.gated(self.norm(x, prefix + "ffn_norm"), prefix)
        if not self.experts:
            return y
        routed = (
            x
            / np.sqrt((x * x).sum(-1, keepdims=True))
            * self.weights[prefix + "ffn_gate_inp.scale"]
        )
        mixed = self.mix_experts(self.norm(x, prefix + "pre_ffw_norm_2"), prefix, routed)
        return self.norm(y, prefix + "post_ffw_norm_1") + self.norm(
            mixed, prefix + "post_ffw_norm_2"
        )

    def attend(self, x, prefix, layer):
        size, window = (self.NEAR_SIZE if self.window(layer) else self.far_size), self.window(layer)

        def heads(name):
            return self.linear(x, f"{prefix}attn_{name}").reshape(len(x), -1, size)

        def turned(name):
            y = self.norm(heads(name), f"{prefix}attn_{name}_norm")
            speeds = (10000 if window else 1000) ** (-np.arange(0, size, 2) / size) / (
                1 if window else DIVISORS
            )
            z = (y[..., : size // 2] + 1j * y[..., size // 2 :]) * np.exp(
                1j * np.arange(len(x))[:, None, None] * speeds
            )
            return np.concatenate([z.real, z.imag], -1)

        if layer < 2:
            values = heads("k" if layer == 1 else "v")
            self.caches.append(
                [turned("k"), values / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-5)]
            )
        keys, values = (
            np.repeat(y, self.heads // self.cache_heads, 1) for y in self.caches[layer % 2]
        )
        scores = np.triu(
            np.tril(np.exp(np.einsum("qhd,khd->hqk", turned("q"), keys))), 1 - (window or len(x))
        )
        mixed = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), values)
        return self.linear(mixed.reshape(len(x), -1), prefix + "attn_output")

    def states(self, tokens):
        self.caches = []
        x = self.weights["token_embd.weight"][tokens] * self.width**0.5
        shape = (len(x), self.layers, -1)
        own = (
            self.weights["per_layer_token_embd.weight"][tokens].reshape(shape) * self.OWN_SIZE**0.5
        )
        projected = self.linear(x, "per_layer_model_proj").reshape(shape) / self.width**0.5
        own = (own + self.norm(projected, "per_layer_proj_norm")) / 2**0.5
        for layer in range(self.layers):
            prefix = f"blk.{layer}."
            y = self.attend(self.norm(x, prefix + "attn_norm"), prefix, layer)
            x = x + self.norm(y, prefix + "post_attention_norm")
            x = x + self.norm(self.feed_forward(x, prefix), prefix + "post_ffw_norm")
            y = self.linear(
                gelu(self.linear(x, prefix + "inp_gate")) * own[:, layer], prefix + "proj"
            )
            x = 0.8 * (x + self.norm(y, prefix + "post_norm"))
        return self.norm(x, "output_norm")


class Qwen35(Model):
    """Every other layer has the delta rule, with two heads of values for each of keys."""

    KEY_HEADS, VALUE_HEADS, SIZE = 2, 4, 64

    def __post_init__(self):
        self.keys = self.keys | {
            "full_attention_interval": 2,
            "rope.dimension_count": 16,
            "rope.dimension_sections": [3, 3, 2, 0],
            "ssm.conv_kernel": 4,
            "ssm.state_size": self.SIZE,
            "ssm.group_count": self.KEY_HEADS,
            "ssm.time_step_rank": self.VALUE_HEADS,
            "ssm.inner_size": self.VALUE_HEADS * self.SIZE,
        }
        super().__post_init__()

    def convolves(self, layer):
        return layer % 2 == 0

    def add_recurrence(self, prefix):
        values = self.VALUE_HEADS * self.SIZE
        channels = 2 * self.KEY_HEADS * self.SIZE + values
        self.add_matrix(prefix + "attn_qkv", channels, self.width)
        self.add_matrix(prefix + "attn_gate", values, self.width)
        self.add_matrix(prefix + "ssm_alpha", self.VALUE_HEADS, self.width)
        self.add_matrix(prefix + "ssm_beta", self.VALUE_HEADS, self.width)
        self.add_matrix(prefix + "ssm_out", self.width, values)
        self.add_vector(prefix + "ssm_conv1d.weight", (channels, 4), 0)
        self.add_vector(prefix + "ssm_dt.bias", self.VALUE_HEADS, 0)
        self.add_vector(prefix + "ssm_norm.weight", self.SIZE, 1)
        # The heads remember from a few tokens to a thousand.
        self.add_floats(prefix + "ssm_a", -np.logspace(0, -3, self.VALUE_HEADS))

    def add_layer(self, prefix, convolves):
        super().add_layer(prefix, convolves)
        if self.experts:
            self.add_floats(
                prefix + "ffn_gate_inp_shexp.weight", self.random.normal(0, 0.1, self.width)
            )
        if convolves:
            return
        # Each head of the queries has its gates after it.
        self.add_matrix(prefix + "attn_q", 2 * self.heads * self.head_size, self.width)
        both = self.weights[prefix + "attn_q.weight"].reshape(self.heads, 2, -1)
        for part, name in enumerate(["attn_q", "gates"]):
            self.weights[f"{prefix}{name}.weight"] = both[:, part].reshape(-1, self.width)

    def attend(self, x, prefix, layer):
        return super().attend(x, prefix, layer, sigmoid(self.linear(x, prefix + "gates")))

    def convolve(self, x, prefix):
        y = causal_convolution(
            self.linear(x, prefix + "attn_qkv"), self.weights[prefix + "ssm_conv1d.weight"]
        )
        heads = (y * sigmoid(y)).reshape(len(x), -1, self.SIZE)
        *probes, values = np.split(heads, [self.KEY_HEADS, 2 * self.KEY_HEADS], 1)
        queries, keys = (
            np.tile(z / np.sqrt((z * z).sum(-1, keepdims=True) + 1e-6), (1, 2, 1)) for z in probes
        )
        steps = np.logaddexp(
            0, self.linear(x, prefix + "ssm_alpha") + self.weights[prefix + "ssm_dt.bias"]
        )
        rates = sigmoid(self.linear(x, prefix + "ssm_beta"))
        state, results = np.zeros((self.VALUE_HEADS, self.SIZE, self.SIZE)), []
        for query, key, value, step, rate in zip(queries, keys, values, steps, rates, strict=True):
            state *= np.exp(step * self.weights[prefix + "ssm_a"])[:, None, None]
            error = value - np.einsum("hk,hkv->hv", key, state)
            state += np.einsum("h,hk,hv->hkv", rate, key, error)
            results.append(np.einsum("hk,hkv->hv", query, state) / self.SIZE**0.5)
        gates = self.linear(x, prefix + "attn_gate")
        y = self.norm(np.array(results), prefix + "ssm_norm").reshape(len(x), -1)
        return self.linear(y * gates * sigmoid(gates), prefix + "ssm_out")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def causal_convolution(x, taps):
    padded = np.pad(x, [(taps.shape[1] - 1, 0), (0, 0)])
    return sum(padded[tap : tap + len(x)] * taps[:, tap] for tap in range(taps.shape[1]))


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def of_family(family, formats=("F16",), **settings):
    architecture = family.split()[0]
    kind = {"gemma4": Gemma4, "qwen35": Qwen35, "qwen35moe": Qwen35}.get(architecture, Model)
    return kind(architecture, formats, **FAMILIES[family] | settings)


def layerless(**settings):
    """Its logits depend on the last token alone."""
    return Model(layers=0, width=32, heads=1, cache_heads=1, **settings)


def reciter(pieces, controls=(), **settings):
    """A model that answers any text with these pieces, a token each, and then ends."""
    vocabulary = byte_vocabulary(merges=["t h"])
    chain = [*range(len(vocabulary["tokens"]), len(vocabulary["tokens"]) + len(pieces))]
    # A token that no text is cut into keeps a prompt from starting the recital in its middle.
    letters = vocabulary["tokens"]
    vocabulary["tokens"] = letters + [
        piece if piece in controls else "".join(letters[byte] for byte in piece.encode())
        for piece in pieces
    ]
    vocabulary["token_type"] += [3 if piece in controls else 1 for piece in pieces]
    model = layerless(vocabulary=vocabulary, **settings)
    places = np.zeros(model.size, int)
    places[chain] = range(1, len(chain) + 1)
    successors = np.zeros((model.size, model.width))
    successors[[*chain, vocabulary["eos_token_id"]], range(len(chain) + 1)] = 10
    model.add_floats("token_embd.weight", np.eye(model.width)[places])
    model.add_floats("output.weight", successors)
    model.add_floats("output_norm.weight", np.ones(model.width))
    return model


def one_by_one(lm, tokens, **options):
    session = lm.session(**options)
    return np.stack([session.feed([token]) for token in tokens])


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


GRANITE = {
    "embedding_scale": 12.0,
    "residual_scale": 0.25,
    "attention.scale": 0.1,
    "logit_scale": 8.0,
}
YARN = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 4.0,
    "rope.scaling.original_context_length": 128,
}
LONGROPE = {
    "rope.scaling.type": "longrope",
    "rope.scaling.attn_factor": 1.2,
    "rope.scaling.original_context_length": 128,
}
DIVISORS = np.linspace(1, 8, 32)
# Between them these have every architecture, every RoPE scaling, and sizes that fill no tile.
# No token of the tests' texts has experts that tie, where rounding could pick either.
FAMILIES = {
    "llama": {"extra": {"rope_freqs.weight": DIVISORS}, "heads": 6},
    "qwen2": {"keys": YARN, "heads": 7, "cache_heads": 1, "head_size": 32, "width": 224},
    "qwen3": {"keys": {"rope.scaling.factor": 2.0}, "head_size": 40, "hidden": 100, "tied": True},
    "granite": {
        "keys": GRANITE | LONGROPE,
        "extra": {"rope_factors_long.weight": DIVISORS, "rope_factors_short.weight": np.ones(32)},
        "cache_heads": 4,
    },
    "lfm2": {"layers": 3, "tied": True},
    "mistral3": {
        "keys": YARN
        | {
            "rope.scaling.original_context_length": 32,
            "rope.scaling.yarn_log_multiplier": 0.5,
            "attention.temperature_scale": 0.3,
        }
    },
    "phi3": {
        "keys": {
            "rope.dimension_count": 48,
            "rope.scaling.original_context_length": 128,
            "attention.sliding_window": 70,
        },
        "extra": {
            "rope_factors_long.weight": DIVISORS[:24],
            "rope_factors_short.weight": np.ones(24),
        },
    },
    "smollm3": {"layers": 4, "hidden": 64},
    "gemma3": {
        "keys": {
            "attention.sliding_window": 21,
            "attention.sliding_window_pattern": 2,
            "rope.scaling.factor": 8.0,
            "final_logit_softcapping": 3.0,
        },
        "cache_heads": 1,
        "tied": True,
    },
    "gemma4": {
        "keys": {"attention.sliding_window": 21, "final_logit_softcapping": 3.0},
        "extra": {"rope_freqs.weight": DIVISORS},
        "hidden": 64,
    },
    "gemma4 with experts": {
        "keys": {
            "attention.sliding_window": 21,
            "expert_feed_forward_length": 32,
            "expert_used_count": 3,
        },
        "extra": {"rope_freqs.weight": DIVISORS},
        "hidden": 32,
        "experts": 3,
    },
    "qwen35": {"layers": 3, "hidden": 64},
    "qwen35moe": {
        "experts": 5,
        "hidden": 32,
        "keys": {"expert_feed_forward_length": 32, "expert_shared_feed_forward_length": 32},
    },
    "gpt-oss": {
        "experts": 6,
        "hidden": 64,
        "keys": YARN
        | {
            "attention.sliding_window": 21,
            "attention.sliding_window_pattern": 2,
            "expert_feed_forward_length": 64,
        },
    },
    "qwen3moe": {
        "experts": 6,
        "hidden": 96,
        "layers": 1,
        "keys": {"expert_feed_forward_length": 96},
    },
    "granitemoe": {
        "experts": 5,
        "hidden": 64,
        "layers": 1,
        "keys": GRANITE | {"expert_shared_feed_forward_length": 64},
    },
    "lfm2moe": {
        "experts": 8,
        "hidden": 32,
        "tied": True,
        "keys": {"expert_feed_forward_length": 32, "expert_gating_func": 2},
    },
}

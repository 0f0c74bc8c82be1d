"""Folders that transformers has saved, if it is installed."""

import json

import numpy as np
import pytest
from gguf_models import relative_error

import tilewright as tw

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers", reason="needs transformers")
tokenizers = pytest.importorskip("tokenizers")

SIZES = {
    "vocab_size": 300,
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def rope(kind, **more):
    usual = {
        "rope_type": kind,
        "rope_theta": 1000.0,
        "factor": 16.0,
        "original_max_position_embeddings": 16,
    }
    return {"rope_parameters": usual | more}


FACTORS = {
    "long_factor": np.linspace(1, 9, 12).tolist(),
    "short_factor": np.linspace(1, 9, 12).tolist(),
}
CONFIGS = {
    "llama": rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0) | {"attention_bias": True},
    "mistral": {"sliding_window": 9},
    "ministral3": rope("yarn", mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.3),
    "qwen2": rope("yarn") | {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 48},
    "qwen3_moe": {
        "num_experts": 5,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "norm_topk_prob": True,
        "mlp_only_layers": [0],
    },
    "granite": {
        "embedding_multiplier": 6.0,
        "attention_multiplier": 0.1,
        "residual_multiplier": 0.3,
        "logits_scaling": 2.0,
    },
    "granitemoe": {"num_local_experts": 6, "num_experts_per_tok": 3, "attention_multiplier": 0.1},
    "phi3": rope("longrope", partial_rotary_factor=0.75, **FACTORS)
    | {"original_max_position_embeddings": 16},
    "smollm3": {},
    "gemma3_text": {
        "head_dim": 32,
        "query_pre_attn_scalar": 64,
        "sliding_window": 9,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
    },
}


@pytest.mark.parametrize("model_type", CONFIGS)
def test_logits(model_type, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES, **CONFIGS[model_type])
    peer = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weights in peer.parameters():
        weights += 0.2 * torch.randn_like(weights) * (weights.ndim == 1)
    peer.save_pretrained(tmp_path, max_shard_size="500KB")
    tokens = torch.randint(3, 300, (1, 50))
    session = tw.LanguageModel(tmp_path).session()
    ours = np.stack([session.feed([token]) for token in tokens[0].tolist()])
    assert relative_error(ours, peer(tokens).logits[0].numpy()) < 2e-3


def byte_level(tokenizer):
    steps = tokenizers.pre_tokenizers
    words = tokenizers.Regex(r"(?i:'s)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,2}|\s+(?!\S)|\s+")
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    tokenizer.pre_tokenizer = steps.Sequence(
        [steps.Split(words, "isolated"), steps.ByteLevel(False, use_regex=False)]
    )
    return {"initial_alphabet": steps.ByteLevel.alphabet(), "special_tokens": ["<s>"]}


def space_marks(tokenizer):
    tokenizer.model.byte_fallback = True
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(
        prepend_scheme="first", split=False
    )
    return {"special_tokens": ["<s>", "<pad>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]}


@pytest.mark.parametrize("set_up", [byte_level, space_marks])
def test_tokens(set_up, tmp_path):
    parts = [*"th12é.(\n\t", "e\u0301", " ", "  ", "the", "1234", "'S"]
    random = np.random.default_rng(0)
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=290, **set_up(peer))
    peer.train_from_iterator(["".join(random.choice(parts, 9)) for _ in range(200)], trainer)
    peer.add_special_tokens([tokenizers.AddedToken("<|turn|>", lstrip=True, rstrip=True)])
    peer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 0)]
    )
    config = transformers.AutoConfig.for_model("llama", **SIZES)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    saved = json.loads(peer.to_str())
    # The trainer can only make the bytes' tokens special, which in published files they are not.
    saved["added_tokens"] = [each for each in saved["added_tokens"] if "0x" not in each["content"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    lm = tw.LanguageModel(tmp_path)
    for _ in range(500):
        text = "".join(random.choice([*parts, "漢", "<|turn|>", "<s>"], random.integers(1, 20)))
        assert lm.tokenize(text) == peer.encode(text).ids, repr(text)

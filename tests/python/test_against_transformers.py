"""Folders that transformers has saved, if it is installed."""

import json

import numpy as np
import pytest
from gguf_models import QUANTIZED_ERROR, one_by_one, relative_error
from towers import painting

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
DELTA_NET = {
    "head_dim": 64,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 48,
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
    "gemma4_text": {
        "head_dim": 32,
        "global_head_dim": 64,
        "sliding_window": 9,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "vocab_size_per_layer_input": 300,
        "hidden_size_per_layer_input": 32,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 32,
        "initializer_range": 0.02,
    },
    "gpt_oss": rope("yarn", truncate=False)
    | {
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "sliding_window": 9,
        "initializer_range": 0.04,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2, "block_multiple_of": 48},
    "lfm2_moe": {
        "layer_types": ["conv", "full_attention"] * 2,
        "num_dense_layers": 1,
        "num_experts": 6,
        "moe_intermediate_size": 32,
        "routed_scaling_factor": 1.5,
    },
    "qwen3_5_text": DELTA_NET,
    "qwen3_5_moe_text": DELTA_NET
    | {
        "num_experts": 5,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 64,
    },
}


def seeded(config, kind=transformers.AutoModelForCausalLM):
    torch.manual_seed(0)
    peer = kind.from_config(config).eval().requires_grad_(False)
    for name, weights in peer.named_parameters():
        weights += 0.2 * torch.randn_like(weights) * (weights.ndim == 1 or name.endswith("bias"))
        # Gemma 4's scores have no other scale, and large ones magnify the cache's rounding.
        if name.endswith("q_norm.weight") and config.model_type == "gemma4_text":
            weights /= 8
    return peer


@pytest.mark.parametrize("model_type", CONFIGS)
def test_logits(model_type, tmp_path):
    peer = seeded(transformers.AutoConfig.for_model(model_type, **SIZES | CONFIGS[model_type]))
    peer.save_pretrained(tmp_path, max_shard_size="500KB")
    tokens = torch.randint(3, 300, (1, 50))
    ours = one_by_one(tw.LanguageModel(tmp_path), tokens[0].tolist())
    assert relative_error(ours, peer(tokens).logits[0].numpy()) < 2e-3


@pytest.mark.parametrize("model_type", ["llama", "phi3", "qwen3_5_text"])
def test_adapters(model_type, tmp_path):
    peft = pytest.importorskip("peft")
    peer = seeded(transformers.AutoConfig.for_model(model_type, **SIZES | CONFIGS[model_type]))
    peer.save_pretrained(tmp_path)
    options = {"init_lora_weights": False, "use_rslora": model_type == "phi3"}
    config = peft.LoraConfig(r=5, lora_alpha=3, target_modules="all-linear", **options)
    tokens = torch.randint(3, 300, (1, 50))
    plain = peer(tokens).logits[0].numpy()
    peer = peft.get_peft_model(peer, config).requires_grad_(False)
    peer.save_pretrained(tmp_path / "adapter")
    ours = one_by_one(tw.LanguageModel(tmp_path, lora=tmp_path / "adapter"), tokens[0].tolist())
    assert relative_error(ours, peer(tokens).logits[0].numpy()) < 2e-3
    assert relative_error(ours, plain) > 0.1


VISION = {"hidden_size": 48, "intermediate_size": 64, "patch_size": 8, "initializer_range": 0.08}
QWEN_VISION = VISION | {
    "depth": 3,
    "num_heads": 2,
    "out_hidden_size": 128,
    "num_position_embeddings": 25,
}
QWEN_ROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [3, 3, 2]}
PARTS = "{% for part in messages[0].content %}{{ part.text or 'PICTURE' }}{% endfor %}"


def picture_tokenizer(marks):
    letters = tokenizers.pre_tokenizers.ByteLevel
    own = tokenizers.Tokenizer(
        tokenizers.models.BPE({name: at for at, name in enumerate(sorted(letters.alphabet()))}, [])
    )
    own.pre_tokenizer = letters(add_prefix_space=False)
    own.add_special_tokens(marks)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=own)


def smolvlm():
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
    words = picture_tokenizer(["<image>", "<fake_token_around_image>", "<global-img>", *tiles])
    pictures = transformers.Idefics3ImageProcessor(
        size={"longest_edge": 96}, max_image_size={"longest_edge": 32}
    )
    tower = VISION | {"num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 32}
    config = transformers.Idefics3Config(
        text_config=SIZES | {"model_type": "llama", "vocab_size": 268},
        vision_config=tower,
        image_token_id=256,
        pad_token_id=0,
    )
    return config, transformers.Idefics3Processor(
        pictures, words, 4, PARTS.replace("PICTURE", "<image>")
    )


def qwen(model_type, text, deep_layers=()):
    marks = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|video_pad|>"]
    pictures = transformers.Qwen2VLImageProcessor(
        patch_size=8, size={"shortest_edge": 1500, "longest_edge": 9000}
    )
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=SIZES | {"vocab_size": 260, "rope_parameters": QWEN_ROPE} | text,
        vision_config=QWEN_VISION | {"deepstack_visual_indexes": list(deep_layers)},
        image_token_id=256,
    )
    template = PARTS.replace("PICTURE", "<|vision_start|><|image_pad|><|vision_end|>")
    return config, transformers.Qwen3VLProcessor(
        pictures, picture_tokenizer(marks), transformers.Qwen3VLVideoProcessor(), template
    )


WITH_PICTURES = {
    "idefics3": smolvlm,
    "qwen3_vl": lambda: qwen("qwen3_vl", {"head_dim": 16}, [0, 1]),
    "qwen3_vl_moe": lambda: qwen(
        "qwen3_vl_moe",
        {"head_dim": 16, "num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
        [1],
    ),
    "qwen3_5": lambda: qwen("qwen3_5", DELTA_NET),
}


@pytest.mark.parametrize("model_type", WITH_PICTURES)
def test_pictures(model_type, tmp_path):
    pytest.importorskip("torchvision")
    config, processor = WITH_PICTURES[model_type]()
    peer = seeded(config, transformers.AutoModelForImageTextToText)
    peer.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    lm = tw.LanguageModel(tmp_path)
    # They are shrunk, enlarged and left as they are.
    for sizes in ([(200, 90)], [(13, 21), (48, 80)]):
        parts = [{"type": "text", "text": "See "}]
        for size in sizes:
            parts += [
                {"type": "image", "image": painting(*size)},
                {"type": "text", "text": " and say"},
            ]
        messages = [{"role": "user", "content": parts}]
        inputs = processor.apply_chat_template(
            messages, tokenize=True, return_dict=True, return_tensors="pt"
        )
        expected = peer(**inputs).logits[0, -1].log_softmax(-1).numpy()
        reply = lm.chat(messages, max_tokens=1, logprobs=20)
        assert reply.usage.prompt_tokens == inputs["input_ids"].shape[1]
        top = reply.logprobs[0].top
        np.testing.assert_allclose(list(top.values()), expected[list(top)], atol=0.01)


def test_a_model_for_pictures_that_we_run_for_text(tmp_path):
    tower = VISION | {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=SIZES | CONFIGS["gemma3_text"], vision_config=tower
    )
    peer = seeded(config, transformers.AutoModelForImageTextToText)
    peer.save_pretrained(tmp_path)
    tokens = torch.randint(3, 300, (1, 20))
    assert (
        relative_error(
            one_by_one(tw.LanguageModel(tmp_path), tokens[0].tolist()),
            peer(tokens).logits[0].numpy(),
        )
        < 2e-3
    )


def test_experts_in_mxfp4(tmp_path):
    files = pytest.importorskip("safetensors.torch")
    peer = seeded(transformers.AutoConfig.for_model("gpt_oss", **SIZES | CONFIGS["gpt_oss"]))
    peer.save_pretrained(tmp_path)
    stored = files.load_file(tmp_path / "model.safetensors")
    for name, weights in peer.named_parameters():
        if name.endswith("_proj"):
            experts, inputs, outputs = stored.pop(name).shape
            shape = (experts, outputs, inputs // 32)
            blocks = stored[name + "_blocks"] = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = stored[name + "_scales"] = torch.randint(120, 123, shape, dtype=torch.uint8)
            weights[:] = transformers.integrations.mxfp4.convert_moe_packed_tensors(
                blocks, scales, dtype=torch.float32
            )
    files.save_file(stored, tmp_path / "model.safetensors")
    tokens = torch.randint(3, 300, (1, 20))
    errors = map(
        relative_error,
        one_by_one(tw.LanguageModel(tmp_path), tokens[0].tolist()),
        peer(tokens).logits[0].numpy(),
    )
    assert np.median(list(errors)) < QUANTIZED_ERROR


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

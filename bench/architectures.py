"""Write the architectures of bench/sweep.py as ONNX files, each with a sample input beside it.

Usage: architectures.py OUT_DIR [NAME ...]        Needs torch, torchvision, transformers and onnx.

The weights are seeded random values. Batches, lengths and image sizes are left open wherever the
architecture allows. The transformers have their published widths, and at most four layers.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn

OpenAxes = dict[int, str]
BATCH = {0: "batch"}
IMAGE = {0: "batch", 2: "height", 3: "width"}
CLIP = {0: "batch", 2: "frames"}
SEQUENCE = {0: "batch", 1: "length"}
LAYERS = 4
VOCABULARY = 4000


@dataclass
class Example:
    module: nn.Module
    call: Callable[..., Any]
    inputs: dict[str, tuple[Tensor, OpenAxes]]


class Traced(nn.Module):
    def __init__(self, example: Example) -> None:
        super().__init__()
        self.module, self.call = example.module, example.call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.module, *inputs)


def vision_model(name: str, **options: Any) -> Any:
    return torchvision.models.get_model(name, weights=None, **options)


def classifier(name: str, axes: OpenAxes = IMAGE, size: int = 224, **options: Any) -> Example:
    image = torch.randn(1, 3, size, size)
    return Example(vision_model(name, **options), lambda m, x: m(x), {"image": (image, axes)})


def segmenter(name: str) -> Example:
    model = vision_model(name, weights_backbone=None)
    return Example(model, lambda m, x: m(x)["out"], {"image": (torch.randn(1, 3, 256, 320), IMAGE)})


def dense_detector(name: str, size: int) -> Example:
    """Up to the scores and boxes of all anchors."""

    def heads(model: Any, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(model.head(list(model.backbone(image).values())).values())

    model = vision_model(name, weights_backbone=None)
    return Example(model, heads, {"image": (torch.randn(1, 3, size, size), IMAGE)})


def region_detector(name: str, *results: str) -> Example:
    """All of it: resizing, proposals, suppression and the heads on each region."""

    def detect(model: Any, image: Tensor) -> tuple[Tensor, ...]:
        found = model([image])[0]
        return tuple(found[key] for key in ("boxes", "scores", *results))

    model = vision_model(
        name, weights_backbone=None, min_size=256, max_size=320, box_score_thresh=0.0,
        rpn_post_nms_top_n_test=50, box_detections_per_img=5,
    )  # fmt: skip
    return Example(model, detect, {"image": (torch.rand(3, 240, 300), {1: "height", 2: "width"})})


def video(name: str, frames: int = 8, size: int = 112, axes: OpenAxes = CLIP) -> Example:
    clip = torch.randn(1, 3, frames, size, size)
    return Example(vision_model(name), lambda m, x: m(x), {"clip": (clip, axes)})


def transformer(kind: str, **settings: Any) -> Any:
    config = transformers.AutoConfig.for_model(kind, **settings)
    return transformers.AutoModel.from_config(config, attn_implementation="eager")


def text(kind: str, **settings: Any) -> Example:
    shared = {"vocab_size": VOCABULARY, "num_hidden_layers": LAYERS, "use_cache": False}
    ids, mask = torch.randint(5, VOCABULARY, (1, 100)), (torch.arange(100) < 93).long()[None]
    return Example(
        transformer(kind, **shared, **settings),
        lambda m, x, seen: m(input_ids=x, attention_mask=seen)[0],
        {"ids": (ids, SEQUENCE), "mask": (mask, SEQUENCE)},
    )


def translator(kind: str, **settings: Any) -> Example:
    source, target = (torch.randint(5, VOCABULARY, (1, length)) for length in (60, 20))
    return Example(
        transformer(kind, vocab_size=VOCABULARY, use_cache=False, **settings),
        lambda m, x, y: m(input_ids=x, decoder_input_ids=y)[0],
        {"source": (source, SEQUENCE), "target": (target, {0: "batch", 1: "steps"})},
    )


def encoder(kind: str, shape: tuple[int, ...], axes: OpenAxes, **settings: Any) -> Example:
    inputs = {"x": (torch.randn(shape), axes)}
    return Example(transformer(kind, **settings), lambda m, x: m(x)[0], inputs)


def picture(kind: str, axes: OpenAxes = BATCH, size: int = 224, **settings: Any) -> Example:
    return encoder(kind, (1, 3, size, size), axes, **settings)


def speech(kind: str) -> Example:
    return encoder(kind, (1, 32000), SEQUENCE, num_hidden_layers=LAYERS)


def whisper_encoder() -> Example:
    model = transformer("whisper").encoder
    return Example(model, lambda m, x: m(x)[0], {"mel": (torch.randn(1, 80, 3000), BATCH)})


def vocoder() -> Example:
    model = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig())
    return Example(model, lambda m, x: m(x), {"mel": (torch.randn(1, 40, 80), SEQUENCE)})


def codec() -> Example:
    wave = (torch.randn(1, 1, 24000), {0: "batch", 2: "samples"})
    return Example(transformer("encodec"), lambda m, x: m.decoder(m.encoder(x)), {"wave": wave})


ANY_SIZE = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s mnasnet1_0
    mobilenet_v2 mobilenet_v3_large regnet_y_400mf resnet34 resnext50_32x4d shufflenet_v2_x1_0
    squeezenet1_1 wide_resnet50_2"""
BASE_ENCODER = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
SMALL_DECODER = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9}

MODELS: dict[str, Callable[[], Example]] = {
    **{name: partial(classifier, name) for name in ANY_SIZE.split()},
    **{name: partial(classifier, name, BATCH) for name in ("maxvit_t", "swin_t", "swin_v2_t")},
    **{name: partial(classifier, name, BATCH) for name in ("vgg11", "vit_b_32")},
    "alexnet": partial(classifier, "alexnet", BATCH),
    "googlenet": partial(classifier, "googlenet", aux_logits=False, init_weights=False),
    "inception_v3": partial(
        classifier, "inception_v3", size=299, aux_logits=False, init_weights=False
    ),
    "deeplabv3": partial(segmenter, "deeplabv3_mobilenet_v3_large"),
    "fcn": partial(segmenter, "fcn_resnet50"),
    "lraspp": partial(segmenter, "lraspp_mobilenet_v3_large"),
    "fcos": partial(dense_detector, "fcos_resnet50_fpn", 256),
    "retinanet": partial(dense_detector, "retinanet_resnet50_fpn", 256),
    "ssd": partial(dense_detector, "ssd300_vgg16", 300),
    "ssdlite": partial(dense_detector, "ssdlite320_mobilenet_v3_large", 320),
    "faster_rcnn": partial(region_detector, "fasterrcnn_mobilenet_v3_large_fpn"),
    "mask_rcnn": partial(region_detector, "maskrcnn_resnet50_fpn", "masks"),
    "keypoint_rcnn": partial(region_detector, "keypointrcnn_resnet50_fpn", "keypoints_scores"),
    **{name: partial(video, name) for name in ("mc3_18", "r2plus1d_18", "r3d_18")},
    "s3d": partial(video, "s3d", 16, 224),
    "mvit": partial(video, "mvit_v2_s", 16, 224, BATCH),
    "swin3d": partial(video, "swin3d_t", axes=BATCH),
    **{kind: partial(text, kind) for kind in ("bert", "distilbert", "electra", "gpt2", "mpnet")},
    **{kind: partial(text, kind) for kind in ("convbert", "mobilebert", "opt", "roformer")},
    "albert": partial(text, "albert", **BASE_ENCODER),
    "bloom": partial(text, "bloom", hidden_size=1024, n_head=16),
    "deberta": partial(
        text, "deberta-v2", relative_attention=True, position_buckets=256,
        pos_att_type=["p2c", "c2p"], **BASE_ENCODER,
    ),
    "gpt_neox": partial(
        text, "gpt_neox", hidden_size=512, num_attention_heads=8, intermediate_size=2048
    ),
    "llama": partial(text, "llama", num_key_value_heads=3, **SMALL_DECODER),
    "modernbert": partial(text, "modernbert", pad_token_id=0),
    "bart": partial(translator, "bart", encoder_layers=2, decoder_layers=2),
    "t5": partial(translator, "t5", num_layers=2),
    **{
        kind: partial(picture, kind, num_hidden_layers=LAYERS)
        for kind in ("beit", "clip_vision_model", "dinov2")
    },
    "convnextv2": partial(picture, "convnextv2", IMAGE, depths=[1, 1, 2, 1]),
    "cvt": partial(picture, "cvt", depth=[1, 2, 3]),
    "levit": partial(picture, "levit", depths=[2, 2, 2]),
    "mobilevit": partial(picture, "mobilevit", size=256),
    "poolformer": partial(picture, "poolformer", IMAGE, depths=[1, 1, 2, 1]),
    "segformer": partial(picture, "segformer", IMAGE, 256),
    **{kind: partial(speech, kind) for kind in ("sew", "wav2vec2", "wavlm")},
    "whisper": whisper_encoder,
    "hifigan": vocoder,
    "encodec": codec,
}  # fmt: skip


def calibrate(model: Traced, inputs: tuple[Tensor, ...]) -> None:
    """Gives the layers values of ordinary sizes, so that none dies, overflows or is skipped."""

    def normalize(layer: Any, given: tuple[Tensor, ...]) -> None:
        layer.running_mean.fill_(given[0].mean())
        layer.running_var.fill_(given[0].var())

    hooks = []
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            nn.init.uniform_(layer.weight, 0.4, 0.8)
            nn.init.normal_(layer.bias, 0.0, 0.3)
            hooks.append(layer.register_forward_pre_hook(normalize))
    for weights in model.parameters():
        # An exporter keeps one copy of equal weights, as of all the biases that start at zero.
        if weights.min() == weights.max():
            weights += 0.02 * torch.randn_like(weights)
    model(*inputs)
    for hook in hooks:
        hook.remove()


def write(folder: Path, name: str) -> None:
    torch.manual_seed(0)
    example = MODELS[name]()
    model, inputs = Traced(example).eval(), tuple(x for x, _ in example.inputs.values())
    torch.backends.mha.set_fastpath_enabled(False)
    calibrate(model, inputs)
    torch.onnx.export(
        model, inputs, str(folder / f"{name}.onnx"), input_names=list(example.inputs), dynamo=False,
        opset_version=17, dynamic_axes={key: axes for key, (_, axes) in example.inputs.items()},
    )  # fmt: skip
    arrays: dict[str, Any] = {key: x.numpy() for key, (x, _) in example.inputs.items()}
    np.savez(folder / f"{name}.npz", **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    for each in args.names:
        if not (args.folder / f"{each}.npz").exists():
            write(args.folder, each)

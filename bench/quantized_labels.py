"""How often a trained ResNet-50, quantised to int8, gives the float model's label.

The pictures are seeded crops of the photographs in scikit-image. ONNX Runtime is in exact mode.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import skimage
from engines import Feeds
from quantized import write_form

import tilewright as tw

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import classify

PHOTOGRAPHS = ["astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "brick", "clock"]
CALIBRATION_CROPS = 32
JUDGED_CROPS = 1000


def crop(seed: int) -> Feeds:
    random = np.random.default_rng(seed)
    picture = getattr(skimage.data, PHOTOGRAPHS[seed % len(PHOTOGRAPHS)])()
    picture = skimage.color.gray2rgb(picture) if picture.ndim == 2 else picture
    side = int(min(picture.shape[:2]) * random.uniform(0.5, 1))
    top, left = (random.integers(extent - side + 1) for extent in picture.shape[:2])
    pixels = skimage.transform.resize(picture[top : top + side, left : left + side], (224, 224))
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"image": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}


def main() -> None:
    logging.disable(logging.WARNING)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(classify.download()[0])
        write_form("QDQ", source, path, map(crop, range(CALIBRATION_CROPS)))
        models = [tw.compile(source), tw.compile(path)]
        peer = onnxruntime.InferenceSession(path, options)
    labels = []
    for feeds in map(crop, range(CALIBRATION_CROPS, CALIBRATION_CROPS + JUDGED_CROPS)):
        scores = [
            *(y for model in models for y in model.run(feeds).values()),
            *peer.run(None, feeds),
        ]
        labels.append([np.argmax(each) for each in scores])
    want, ours, theirs = np.transpose(labels)
    print(f"Tilewright {np.mean(ours == want):.1%}, ONNX Runtime {np.mean(theirs == want):.1%}")


if __name__ == "__main__":
    main()

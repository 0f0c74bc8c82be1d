"""Each package as its own manual uses it.

A case imports its package and gets its files. It returns the function that loads the models, which
returns the function that gives one answer. Most packages bring their models; the others come from
the Hugging Face Hub, or from an older wheel of the package.
"""

import shutil
import subprocess
import sys
import wave
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Work = Callable[[], object]
Load = Callable[[], Work]

MINI_LM = "Xenova/all-MiniLM-L6-v2"
RATE = 16000
SENTENCES = [
    "A compiler turns a model into native code.",
    "The ferry leaves the harbour at a quarter past nine, weather permitting.",
    "Invoice 20417 is due on 3 March.",
    "Tomatoes want sun, warm soil and less water than most people give them.",
]


def download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def voice() -> Path:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    download("rhasspy/piper-voices", f"{file}.json")
    return download("rhasspy/piper-voices", file)


def speech(files: Path) -> NDArray[np.float32]:
    """The sentences in eSpeak's voice, with pauses between them."""
    path = files / "speech.wav"
    if not path.exists():
        text = ' <break time="900ms"/> '.join(SENTENCES)
        subprocess.run(["espeak-ng", "-m", "-w", path, text], check=True)
    with wave.open(str(path)) as sound:
        samples = np.frombuffer(sound.readframes(-1), np.int16) / 32768
        times = np.arange(0, len(samples), sound.getframerate() / RATE)
    return np.asarray(np.interp(times, np.arange(len(samples)), samples), np.float32)


def page(lines: list[str], size: tuple[int, int] = (900, 320)) -> Any:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", size, "white")
    font = ImageFont.load_default(24)
    ImageDraw.Draw(image).multiline_text((12, 12), "\n".join(lines), "black", font, spacing=40)
    return image


def rapidocr(files: Path) -> Load:
    from rapidocr import RapidOCR

    image = np.array(page(SENTENCES))

    def load() -> Work:
        engine = RapidOCR(params={"Global.log_level": "error"})
        return lambda: ((found := engine(image)).txts, found.scores)

    return load


def magika(files: Path) -> Load:
    from magika import Magika

    root = Path(__file__).parents[1]
    contents = [(root / name).read_bytes() for name in ["README.md", "Makefile", "bench/zoo.py"]]

    def load() -> Work:
        identify = Magika().identify_bytes
        return lambda: tuple((str(r.output.label), r.score) for r in map(identify, contents))

    return load


def fastembed(files: Path) -> Load:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINI_LM, PoolingType.MEAN, True, ModelSource(hf=MINI_LM), 384)
    folder = str(files / "fastembed")
    TextEmbedding(MINI_LM, folder, lazy_load=True)

    def load() -> Work:
        model = TextEmbedding(MINI_LM, folder, local_files_only=True)
        return lambda: list(model.embed(SENTENCES))

    return load


def exported(files: Path, name: str, task: str) -> Path:
    """By optimum's exporter, in a process that has the real ONNX Runtime for its optimiser."""
    folder = files / name.replace("/", "--")
    if not folder.exists():
        code = (
            "from optimum.exporters.onnx import main_export\n"
            f"main_export({name!r}, {str(folder)!r}, {task!r}, optimize='O2', do_validation=False)"
        )
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    return folder


def optimum(files: Path) -> Load:
    from optimum.onnxruntime import ORTModelForSequenceClassification
    from transformers import AutoTokenizer

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    folder = exported(files, name, "text-classification")
    inputs = AutoTokenizer.from_pretrained(folder)(SENTENCES, padding=True, return_tensors="pt")

    def load() -> Work:
        model = ORTModelForSequenceClassification.from_pretrained(folder)
        return lambda: model(**inputs).logits.numpy()

    return load


def generation(name: str, kind: str, task: str) -> Callable[[Path], Load]:
    def case(files: Path) -> Load:
        import optimum.onnxruntime
        from transformers import AutoTokenizer

        folder, model_class = exported(files, name, task), getattr(optimum.onnxruntime, kind)
        text = f"translate English to German: {SENTENCES[1]}"
        inputs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")

        def load() -> Work:
            model = model_class.from_pretrained(folder)
            return lambda: model.generate(**inputs, max_new_tokens=20, pad_token_id=0).numpy()

        return load

    return case


def silero_vad(files: Path) -> Load:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(speech(files))

    def load() -> Work:
        model = load_silero_vad(onnx=True)
        return lambda: [list(part.values()) for part in get_speech_timestamps(sound, model)]

    return load


def piper_tts(files: Path) -> Load:
    from piper import PiperVoice, SynthesisConfig

    path = voice()
    # The engines draw different noise.
    quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def load() -> Work:
        speaker = PiperVoice.load(path)
        return lambda: tuple(s.audio_float_array for s in speaker.synthesize(SENTENCES[1], quiet))

    return load


def faster_whisper(files: Path) -> Load:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    sound, options = speech(files), VadOptions(min_silence_duration_ms=300)
    return lambda: lambda: [list(part.values()) for part in get_speech_timestamps(sound, options)]


def chromadb(files: Path) -> Load:
    import chromadb
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    # Where it would unpack its own download of the same model.
    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = files / "chroma"
    (folder := files / "chroma" / "onnx").mkdir(parents=True, exist_ok=True)
    names = "onnx/model.onnx config.json special_tokens_map.json tokenizer_config.json vocab.txt"
    for name in [*names.split(), "tokenizer.json"]:
        shutil.copyfile(download(MINI_LM, name), folder / Path(name).name)
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))

    def load() -> Work:
        notes = client.create_collection("notes", embedding_function=ONNXMiniLM_L6_V2())
        notes.add(ids=list("abcd"), documents=SENTENCES)
        return lambda: (
            (r := notes.query(query_texts=["When is the boat?"]))["ids"],
            r["distances"],
        )

    return load


def openwakeword(files: Path) -> Load:
    from openwakeword.model import Model

    # Later releases download the same models when they first run.
    if not (files / "openwakeword").exists():
        pip = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--dest",
            str(files),
        ]
        subprocess.run([*pip, "openwakeword==0.4.0"], check=True)
        zipfile.ZipFile(next(files.glob("openwakeword-*.whl"))).extractall(files)
    models = files / "openwakeword/resources/models"
    sound = (speech(files)[: 4 * RATE] * 32767).astype(np.int16)

    def load() -> Work:
        np.random.seed(0)
        model = Model(
            [str(path) for path in sorted(models.glob("*_v0.1.onnx"))],
            inference_framework="onnx",
            melspec_model_path=str(models / "melspectrogram.onnx"),
            embedding_model_path=str(models / "embedding_model.onnx"),
        )
        return lambda: [list(scores.values()) for scores in model.predict_clip(sound)]

    return load


CASES = {
    "rapidocr": rapidocr,
    "magika": magika,
    "fastembed": fastembed,
    "optimum": optimum,
    "optimum-gpt2": generation(
        "distilbert/distilgpt2", "ORTModelForCausalLM", "text-generation-with-past"
    ),
    "optimum-t5": generation(
        "google-t5/t5-small", "ORTModelForSeq2SeqLM", "text2text-generation-with-past"
    ),
    "silero-vad": silero_vad,
    "piper-tts": piper_tts,
    "faster-whisper": faster_whisper,
    "chromadb": chromadb,
    "openwakeword": openwakeword,
}

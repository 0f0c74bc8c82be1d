"""Turn English text into speech with a Piper voice. piper-tts only spells out the phonemes.

pip install huggingface_hub piper-tts
python examples/speak.py "Hello from a tensor compiler." hello.wav
"""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from piper.phoneme_ids import phonemes_to_ids
from piper.phonemize_espeak import EspeakPhonemizer

import tilewright as tw

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

parser = argparse.ArgumentParser(description="Speak a text into a .wav file.")
parser.add_argument("text")
parser.add_argument("output", nargs="?", default="speech.wav")
args = parser.parse_args()

config = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
model = tw.compile(hf_hub_download(REPOSITORY, VOICE))
scales = np.array(
    [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")], np.float32
)

with wave.open(args.output, "wb") as file:
    file.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
    for phonemes in EspeakPhonemizer().phonemize(config["espeak"]["voice"], args.text):
        ids = np.array([phonemes_to_ids(phonemes, config["phoneme_id_map"])])
        feeds = {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}
        samples = model.run(feeds)["output"].clip(-1, 1)
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    print(f"Wrote {file.getnframes() / file.getframerate():.1f} s of speech to {args.output}")

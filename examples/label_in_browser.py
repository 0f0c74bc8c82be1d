"""Label pictures in a browser with a trained ResNet-50: `python examples/label_in_browser.py`.

It exports the model for WebGPU and for WebAssembly, puts label.html beside them, and serves that
folder. Any host of static files would do as well.
"""

import argparse
import json
import shutil
from collections.abc import Sequence
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from classify import download

import tilewright as tw


def write_site(folder: Path, source: bytes, labels: Sequence[str]) -> None:
    model = tw.compile(source, shapes={"image": (1, 3, 224, 224)}, winograd=False)
    for target in ("wgsl", "wasm"):
        model.export(folder / target, target=target, name="model")
    (folder / "labels.json").write_text(json.dumps(labels))
    shutil.copy(Path(__file__).with_name("label.html"), folder / "index.html")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/site"))
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    resnet, names = download()
    write_site(args.folder, resnet, [names[str(index)] for index in range(len(names))])
    print(f"Open http://localhost:{args.port}")
    files = partial(SimpleHTTPRequestHandler, directory=args.folder)
    ThreadingHTTPServer(("127.0.0.1", args.port), files).serve_forever()

"""Install the wheels in dist, and the last commit from its git URL, as a user would.

Each install gets a new environment outside the checkout, and must run the README's examples there,
need no LLVM, and export none of LLVM's symbols.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = ["3.11", "3.12", "3.13"]
MOST_MIB = 45
UNWANTED_LIBRARY = re.compile(r"^\s*(lib(?:LLVM|z3|icu|xml2|edit)\S*|\S+ => not found)", re.M)

# What the README's examples leave to the reader.
BEFORE = """
import numpy as np

(x,) = np.load("inputs.npz").values()
a, b, c = np.random.default_rng(0).integers(0, 9, (3, 256, 256)).astype(np.float32)
"""
AFTER = """
assert np.array_equal(c, a @ b)
from_command = np.load("outputs.npz")
assert outputs and all(np.array_equal(outputs[name], from_command[name]) for name in outputs)
"""


def run(*command: str | Path, cwd: Path = ROOT, text: str = "") -> str:
    done = subprocess.run(command, cwd=cwd, input=text, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def examples(language: str) -> str:
    readme = (ROOT / "README.md").read_text()
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", readme, re.MULTILINE | re.DOTALL))


def check_binaries(environment: Path) -> None:
    (extension,) = environment.glob("lib/*/site-packages/tilewright/_core*.so")
    if unwanted := UNWANTED_LIBRARY.findall(run("ldd", extension)):
        sys.exit(f"{extension.name} needs {', '.join(unwanted)}")
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", extension)
    if leaked := re.findall(r".*(?:LLVM|llvm::|lld::).*", symbols):
        sys.exit(f"{extension.name} exports {len(leaked)} symbols of LLVM, such as {leaked[0]}")


def check(version: str, install: list[str], models: dict[str, Path]) -> None:
    run(ROOT / "scripts" / "python-env.sh", version)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = folder / "env" / "bin"
        run(ROOT / f"build/python{version}/bin/python", "-m", "venv", folder / "env")
        pip: list[str | Path] = [programs / "python", "-m", "pip", "install", "--no-compile"]
        run(*pip, "ml_dtypes", "numpy", cwd=folder)
        run(*pip, *install, cwd=folder)
        check_binaries(folder / "env")
        for link, model in models.items():
            (folder / link).symlink_to(model.resolve())
        os.environ["TILEWRIGHT_CACHE"] = str(folder / "cache")
        for line in re.findall(r"^tilewright .*", examples("sh"), re.MULTILINE):
            run("sh", "-c", f'"$0"/{line}', programs, cwd=folder, text="Say yes.\n")
        (folder / "readme.py").write_text(BEFORE + examples("python") + AFTER)
        reply = run(programs / "python", "readme.py", cwd=folder)
        print(f"Python {version}, {install[-1]}: passed. It printed {reply[:60]!r}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("onnx", type=Path, help="its input is 'image', in an .npz file beside it")
    parser.add_argument("gguf", type=Path, help="a language model with a chat template")
    parser.add_argument("--define", action="append", default=[], help="for CMake, as NAME=VALUE")
    options = parser.parse_args()
    if not options.onnx.is_file() or not options.gguf.is_file():
        parser.error("name two models, as in `make check-wheel ONNX=FILE GGUF=FILE`")
    models = {"model.onnx": options.onnx, "model.gguf": options.gguf}
    models["inputs.npz"] = options.onnx.with_suffix(".npz")
    os.environ.pop("PYTHONPATH", None)

    for wheel in sorted((ROOT / "dist").glob("tilewright-*.whl")):
        size = wheel.stat().st_size / 2**20
        print(f"{wheel.name}: {size:.1f} MiB", flush=True)
        if size > MOST_MIB:
            sys.exit(f"that is over {MOST_MIB} MiB")
    for version in VERSIONS:
        check(version, ["--no-index", f"--find-links={ROOT / 'dist'}", "tilewright"], models)

    # With the checkout's build folder and flags, ccache can serve this build.
    settings = ["build-dir=build/release", *(f"cmake.define.{each}" for each in options.define)]
    url = f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', '--abbrev-ref', 'HEAD').strip()}"
    check(VERSIONS[-1], [*(f"--config-settings={each}" for each in settings), url], models)


if __name__ == "__main__":
    main()

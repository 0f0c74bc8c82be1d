"""Run clang-format, clang-tidy, ruff and mypy. Any finding is an error.

clang-tidy is slow, so a file is skipped if it has passed before with the same flags, the same
configuration and the same content in every project header that it includes.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "release"
INCLUDE_ROOTS = [ROOT / "src", ROOT / "include", ROOT / "tests"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tilewright-lint"


def project_files(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [ROOT / name for name in names if (ROOT / name).exists()]


@cache
def inputs_of(source: Path) -> frozenset[Path]:
    """The file and the project headers that it includes, directly or not."""
    names = re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE)
    headers = [folder / name for name in names for folder in [source.parent, *INCLUDE_ROOTS]]
    return frozenset([source]).union(*(inputs_of(path) for path in headers if path.is_file()))


def tidy(source: Path, command: str) -> bool:
    digest = hashlib.sha256(command.replace(str(ROOT), "").replace(" -Werror", "").encode())
    for path in [ROOT / ".clang-tidy", *sorted(inputs_of(source))]:
        digest.update(path.read_bytes())
    stamp = PASSED / digest.hexdigest()
    if stamp.exists():
        return True
    arguments = ["clang-tidy-19", "-p", str(BUILD), "--quiet", str(source)]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all(sources: list[Path]) -> bool:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda path: tidy(path, commands.get(path, "")), sources)))


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="give clang-tidy only these files or folders")
    paths = parser.parse_args().paths
    sources = [path for path in project_files(*paths) if path.suffix == ".cpp"]
    verdicts = [
        succeeds("clang-format-19", "--dry-run", "--Werror", *project_files("*.h", "*.c", "*.cpp")),
        succeeds(sys.executable, "-m", "ruff", "check"),
        succeeds(sys.executable, "-m", "ruff", "format", "--check"),
        succeeds(sys.executable, "-m", "mypy"),
        tidy_all(sources),
    ]
    print("lint passed" if all(verdicts) else "lint failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

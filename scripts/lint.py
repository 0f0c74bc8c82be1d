"""Run clang-format, clang-tidy, ruff, mypy and check_structure.py. Any finding is an error.

clang-tidy reads the build's units, most of which hold a whole directory. It is slow, so a unit is
skipped if it has passed before with the same flags, the same configuration and the same content in
every project file that it includes.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE_ROOTS = [ROOT / "src", ROOT / "include", ROOT / "tests"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tilewright-lint"


def project_files(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [ROOT / name for name in names if (ROOT / name).exists()]


@cache
def inputs_of(source: Path) -> frozenset[Path]:
    """The file and the project files that it includes, directly or not."""
    names = re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE)
    found = [folder / name for name in names for folder in [source.parent, *INCLUDE_ROOTS]]
    return frozenset([source]).union(*(inputs_of(path) for path in found if path.is_file()))


def tidy(build: Path, source: Path, command: str) -> bool:
    digest = hashlib.sha256(command.replace(str(ROOT), "").replace(" -Werror", "").encode())
    for path in [ROOT / ".clang-tidy", *sorted(inputs_of(source))]:
        digest.update(path.read_bytes().replace(bytes(ROOT), b""))
    stamp = PASSED / digest.hexdigest()
    if stamp.exists():
        return True
    arguments = ["clang-tidy-19", "-p", str(build), "--quiet", str(source)]
    result = subprocess.run(arguments, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all(build: Path, sources: set[Path]) -> bool:
    entries = json.loads((build / "compile_commands.json").read_text())
    units = {
        Path(entry["file"]): entry["command"]
        for entry in entries
        if Path(entry["file"]).exists() and inputs_of(Path(entry["file"])) & sources
    }
    unbuilt = sources.difference(*map(inputs_of, units))
    for source in sorted(unbuilt):
        print(f"{source} is in no target, so clang-tidy does not know its flags")
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(partial(tidy, build), units, units.values()))) and not unbuilt


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", help="give clang-tidy only these files or folders")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release")
    options = parser.parse_args()
    sources = {path for path in project_files(*options.paths) if path.suffix == ".cpp"}
    verdicts = [
        succeeds("clang-format-19", "--dry-run", "--Werror", *project_files("*.h", "*.c", "*.cpp")),
        succeeds(sys.executable, "-m", "ruff", "check"),
        succeeds(sys.executable, "-m", "ruff", "format", "--check"),
        succeeds(sys.executable, "-m", "mypy"),
        succeeds(sys.executable, "scripts/check_structure.py"),
        tidy_all(options.build, sources),
    ]
    print("lint passed" if all(verdicts) else "lint failed")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

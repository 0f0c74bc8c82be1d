"""Check the includes against the table of folders in docs/architecture.md, and the types' names."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

FACES = ["api", "cli", "python/bindings", "server"]
FOR_FACES = {"engine", "llm", "schedule/schedule.h"}
ROW = re.compile(r"^\| `(\w+)` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include ["<](.+)[">]', re.MULTILINE)
# A nested type is indented, and is known by its owner's name.
TYPE = re.compile(r"^(?:struct|class|enum(?: class)?) (\w+)(?: final)?(?: : .*)? \{", re.MULTILINE)


def read_table(root: Path) -> dict[str, set[str]]:
    """For each folder, all the folders and single headers that it may include."""
    section = (root / "docs/architecture.md").read_text().split("## Folders")[1].split("\n## ")[0]
    allowed: dict[str, set[str]] = {}
    for folder, cell in ROW.findall(section):
        # A row that names a later one gains nothing by it, so the table has no cycles.
        named = re.findall(r"`(.+?)`", cell)
        earlier = [name for name in named if name.split("/")[0] in allowed]
        allowed[folder] = {folder}.union(*(allowed.get(name, {name}) for name in earlier))
    return allowed


def code_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in {".h", ".cpp"})


def wrong_includes(root: Path) -> Iterator[str]:
    table = read_table(root)
    folders = sorted(path.name for path in (root / "src").iterdir() if path.is_dir())
    yield from (f"src/{name} is not in the table" for name in folders if name not in table)
    users = {f"src/{name}": table[name] for name in table} | dict.fromkeys(FACES, FOR_FACES)
    for user, allowed in users.items():
        for path in code_in(root / user):
            for header in INCLUDE.findall(path.read_text()):
                folder = header.split("/")[0]
                if folder in [*folders, ".."] and not {folder, header} & allowed:
                    yield f"{path.relative_to(root)} may not include {header}"


def repeated_types(root: Path) -> Iterator[str]:
    homes = defaultdict(list)
    for folder in ["src", *FACES]:
        for path in code_in(root / folder):
            for name in TYPE.findall(path.read_text()):
                homes[name].append(str(path.relative_to(root)))
    for name, paths in homes.items():
        if len(paths) > 1:
            yield f"{name} names a type in each of {', '.join(paths)}"


if __name__ == "__main__":
    project = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1])
    sys.exit("\n".join([*wrong_includes(project), *repeated_types(project)]) or None)

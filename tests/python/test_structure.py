"""The lint that holds includes to the table of folders."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_structure.py"
PROJECT = {
    "docs/architecture.md": """
## Folders

| `support` | Errors | |
| `ir` | Loops | `support` |
| `engine` | Verbs | `ir` |
""",
    "src/support/error.h": "struct Error {};",
    "src/ir/expr.h": '#include "support/error.h"',
    "src/engine/source.h": '#include "ir/expr.h"\n#include "support/error.h"',
    "cli/main.cpp": '#include "engine/source.h"',
}


@pytest.mark.parametrize(
    ("added", "finding"),
    [
        ({}, ""),
        ({"src/ir/up.h": '#include "engine/source.h"'}, "src/ir/up.h may not include engine/"),
        ({"src/ir/up.h": '#include "../engine/source.h"'}, "src/ir/up.h may not include ../"),
        ({"cli/run.cpp": '#include "ir/expr.h"'}, "cli/run.cpp may not include ir/expr.h"),
        ({"src/driver/all.h": ""}, "src/driver is not in the table"),
        ({"src/ir/error.h": "class Error {};"}, "Error names a type in each of"),
    ],
)
def test_each_breach_is_named(tmp_path, added, finding):
    for name, text in (PROJECT | added).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert done.returncode == bool(finding) and finding in done.stderr

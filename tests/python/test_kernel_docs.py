"""Runs the Python in the pages about kernels, and checks the block that follows each example.

A `text` block is what the example prints. A `diff` block is what its last statement does to `sch`.
Set TILEWRIGHT_UPDATE_DOCS=1 to rewrite those blocks.
"""

import ast
import contextlib
import difflib
import io
import linecache
import os
import re
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n```(?P<kind>text|diff)\n(?P<result>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)


def difference(before, after):
    old, new = ([line[4:] for line in f.script().splitlines()[2:]] for f in (before, after))
    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]
    return "".join(" ...\n" if line.startswith("@@") else f"{line}\n" for line in lines)


def assert_same_results(before, after):
    params = re.findall(r'T\.Buffer\((\(.*?\)), "(\w+)"', before.script())
    random = np.random.default_rng(0)
    want = [random.integers(-4, 5, ast.literal_eval(shape)).astype(kind) for shape, kind in params]
    got = [array.copy() for array in want]
    tw.interpret(before, *want)
    tw.compile(tw.Schedule(after))(*got)
    np.testing.assert_equal(got, want)


def run(example, scope, file):
    """What the block after the example should hold."""
    code = example["code"]
    # T.prim_func reads its function's source.
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    printed = io.StringIO()
    for statement in ast.parse(code).body:
        before = scope["sch"].func if "sch" in scope else None
        with contextlib.redirect_stdout(printed):
            exec(compile(ast.Module([statement], []), file, "exec"), scope)
    if example["kind"] != "diff":
        return printed.getvalue().rstrip("\n") + "\n" if printed.getvalue() else None
    assert_same_results(before, scope["sch"].func)
    return difference(before, scope["sch"].func)


@pytest.mark.parametrize("page", ["tutorial.md", "primitives.md"])
def test_examples_give_the_results_shown(page):
    text, scope = (DOCS / page).read_text(), {}

    def with_true_result(example):
        result = run(example, scope, f"<{page}:{example.start()}>")
        block = f"\n```{example['kind'] or 'text'}\n{result}```\n" if result else ""
        return f"```python\n{example['code']}```\n{block}"

    true_text, count = EXAMPLE.subn(with_true_result, text)
    if os.environ.get("TILEWRIGHT_UPDATE_DOCS"):
        (DOCS / page).write_text(text := true_text)
    assert count > 0
    assert text == true_text


def test_every_method_of_schedule_is_documented():
    text = (DOCS / "primitives.md").read_text()
    public = [name for name in dir(tw.Schedule) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"(sch\.|`){name}\b", text)] == []
